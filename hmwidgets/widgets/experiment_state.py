"""The judgements about experiments that are being tried, which controls and plots share."""

from typing import Any

import numpy as np
import param

from hmwidgets.errors import InputError
from hmwidgets.experiments.costs import MONEY
from hmwidgets.plots.experiment_catalogue import PLOTS
from hmwidgets.study.experiment_request import DOUBTS, TRANSFORMS, Request
from hmwidgets.study.experiments import Experiments
from hmwidgets.widgets.checked_state import CheckedState

_OF_ERRORS = ("error", "averaging", "repeats", "cutoff", "df", "correlation", "sd", "cost")
_OF_THE_SET = {"n", "budget", "reach", "repeat", "shared_control"}
_SHOWN = ("plot", "candidate")
_ALPHAS = {name: getattr(kind, "alpha", 1.0) for name, kind in TRANSFORMS.items()}


def _share(value: float, doc: str) -> Any:
    return param.Number(value, bounds=(0, 1), doc=doc)


def _amount(value: float, doc: str) -> Any:
    return param.Number(value, bounds=(0, 1e300), doc=doc)


class ExperimentState(CheckedState):
    """Read or set any parameter; ``request`` then has the ranking and the choice that they give."""

    transform: Any = param.Selector(objects=list(TRANSFORMS))
    alpha = param.Number(1.0, doc="The transform's parameter; a new transform brings its own.")
    gamma = param.Integer(3)
    resolve = param.List([], item_type=str, doc="The inputs or outputs of interest.")
    mix = _share(1.0, "Their weight against the space cut out, if there are any.")
    grading = _share(0.0, "The half-width of a ramp about the cutoff, as a share of it.")
    favour = param.String("", doc="An input of which one range counts for more.")
    favour_from = _share(0.0, "The start of that range, as a quantile of the points.")
    favour_to = _share(0.5, "Its end.")
    favour_weight = _amount(4.0, "Its weight.")

    error = _amount(1.0, "Multiplies every sd.")
    averaging = _share(0.5, "The share of the variance that averages out, if no repeat_sd says.")
    repeats = param.Integer(1, bounds=(1, 10**6), doc="Multiplies every number of repeats.")
    cutoff = _amount(3.0, "The implausibility that rules a point out.")
    df = _amount(0, "Degrees of freedom of Student-t errors; 0 is normal.")
    correlation = _share(0.0, "Between the errors that do not average out; 0 keeps any given.")
    sd = param.Dict({}, doc="Errors by name, before ``error`` multiplies them.")
    cost = param.Dict({}, doc="Costs by name.")

    cost_power = _amount(0.0, "The utility is divided by the cost to this power.")
    n = param.Integer(1, bounds=(1, None), doc="How many to choose, with no budget or reach.")
    budget = _amount(0.0, "The most to spend; 0 is none.")
    reach = _amount(0.0, "The utility to reach at the least cost; 0 is none.")
    repeat = param.Boolean(False, doc="Whether a candidate may be chosen again.")
    shared_control = param.Boolean(False)
    given = param.List([], item_type=str, doc="Experiments already decided on.")

    plot: Any = param.Selector(objects=list(PLOTS))
    candidate = param.String("", doc="The one whose own sliders are shown.")
    doubt: Any = param.Selector(objects=list(DOUBTS), doc="The second axis of the map.")

    def __init__(self, experiments: Experiments, **values: Any) -> None:
        super().__init__()
        errors, self.original = experiments.forecast.errors, experiments
        self.splits_error = not errors.repeat_sd.any()
        own = {"cutoff": errors.cutoff, "df": errors.df or 0}
        own |= {} if errors.mixing is None else {"averaging": 0.0}
        self._own = {k: v for k, v in (self.values | own).items() if k not in _SHOWN}
        self._store(own | {"candidate": next(iter(experiments.candidates.places))})
        self.request = Request(self._experiments(self.values))
        self.set(**values)

    def _with_own(self, what: str, usual: Any, own: dict[str, Any]) -> Any:
        candidates = self.original.candidates
        candidates.positions(own)
        return candidates.numbers(what, dict(zip(candidates.places, usual, strict=True)) | own)

    def _experiments(self, values: dict[str, Any]) -> Experiments:
        errors, money = self.original.forecast.errors, self.original.forecast.costs[MONEY]
        sd, repeat_sd = self._with_own("sd", errors.sd, values["sd"]), errors.repeat_sd
        share = values["averaging"]
        if self.splits_error:
            sd, repeat_sd = sd * np.sqrt(1 - share), sd * np.sqrt(share * errors.repeats)
        return self.original.changed(
            sd=sd * values["error"],
            repeat_sd=repeat_sd * values["error"],
            repeats=errors.repeats * values["repeats"],
            cost=self._with_own("cost", money.each, values["cost"]),
            cutoff=values["cutoff"],
            df=values["df"] or None,
            correlation=values["correlation"] or self.original.assumptions.correlation,
        )

    def _composition(self, values: dict[str, Any]) -> dict[str, Any]:
        transform, cutoff, grading = values["transform"], values["cutoff"], values["grading"]
        composition = {"transform": transform, "cost_power": values["cost_power"]}
        composition |= {} if transform == "linear" else {"alpha": values["alpha"]}
        composition |= {"gamma": values["gamma"]} if transform == "shifted-power" else {}
        if values["resolve"]:
            composition |= {"resolve": values["resolve"], "mix": values["mix"]}
        if grading:
            composition["ramp"] = cutoff * (1 - grading), cutoff * (1 + grading)
        if name := values["favour"]:
            column = self.original.candidates.samples[0].column(name)
            ends = np.quantile(column, sorted([values["favour_from"], values["favour_to"]]))
            composition["favour"] = [(name, *ends.tolist(), values["favour_weight"])]
        return composition

    @staticmethod
    def _goal(values: dict[str, Any]) -> dict[str, Any]:
        limits = {name: values[name] for name in ("budget", "reach") if values[name]}
        always = {name: values[name] for name in ("given", "repeat", "shared_control")}
        return always | (limits or {"n": values["n"]})

    def _take(self, values: dict[str, Any]) -> dict[str, Any]:
        now = self.values
        changed = {name for name in values if values[name] != now[name]}
        if "transform" in changed:
            values = {"alpha": _ALPHAS[values["transform"]]} | values
        if changed & _OF_THE_SET and self.plot == "ranking":
            values = {"plot": "set"} | values
        new, request = now | values, self.request
        self.original.candidates.positions([new["candidate"], *new["given"]])
        if changed - set(_SHOWN):
            # Kept where they can be, since they remember what each observation would rule out.
            same = changed.isdisjoint(_OF_ERRORS)
            experiments = request.experiments if same else self._experiments(new)
            request = Request(experiments, self._composition(new), self._goal(new), new["doubt"])
            experiments.checked(request.criterion)
        if len(set(new["given"])) == len(self.original.names):
            raise InputError("At least one candidate must be left to choose from.")
        self.request = request
        return values

    def attempt(self, **values: Any) -> bool:
        """Set parameters for a control, which may stand for part of one."""
        for name, value in list(values.items()):
            if name in ("its_sd", "its_cost"):
                whole = name.removeprefix("its_")
                values[whole] = getattr(self, whole) | {self.candidate: values.pop(name)}
            elif name == "log_alpha":
                values["alpha"] = 10.0 ** values.pop(name)
            elif name in ("n", "repeats"):
                values[name] = round(value)
        return super().attempt(**values)

    @property
    def changed(self) -> bool:
        """Whether any judgement differs from those that it began with."""
        return any(getattr(self, name) != own for name, own in self._own.items())

    def reset(self) -> None:
        """Return to the first judgements, and keep what is shown."""
        self.set(**self._own, plot=self.plot)
