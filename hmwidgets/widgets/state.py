"""The judgements being tried and the choice of what to show, shared by all controls and plots."""

from dataclasses import replace
from typing import Any

import numpy as np
import param

from hmwidgets.errors import InputError, listed, require_choice, require_count, suggestion
from hmwidgets.problem.targets import Targets
from hmwidgets.study.folder import Folder
from hmwidgets.study.judgements import ORDERS, RULES, Judgements
from hmwidgets.study.study import Study
from hmwidgets.study.survey import Survey
from hmwidgets.study.tables.choosing import chosen, inputs_by_constraint, outputs_by_blame
from hmwidgets.study.tables.learning import SWEEPS
from hmwidgets.study.tables.pairs import LAYERS, MOST_PANELS, USUAL_PANELS
from hmwidgets.study.tables.split import meeting
from hmwidgets.study.view import View, adjusted
from hmwidgets.widgets.checked_state import CheckedState

ORDER_CUTOFFS = dict(zip(("max_cutoff", "second_cutoff", "third_cutoff"), ORDERS, strict=True))
_OF_ONE_OUTPUT = {"output_sd": "sd", "output_discrepancy": "discrepancy_sd"}
_LARGEST = 1e6


def _order_cutoffs(judgements: Judgements) -> dict[str, float]:
    """The multivariate rule's cutoff is on another scale, so it has no slider."""
    cutoffs = (None,) * 3 if judgements.rule == "multivariate" else judgements.order_cutoffs
    return {name: cutoff or 0.0 for name, cutoff in zip(ORDER_CUTOFFS, cutoffs, strict=True)}


def _own_judgements(view: View) -> dict[str, Any]:
    """Return the values that mean the study's own judgements, up to the view's wave."""
    targets, judgements, counted = view.targets, view.wave.judgements, set(view.counted)
    pairs, datasets = zip(targets.names, targets.datasets, strict=True), view.datasets
    return {
        "error": 1.0,
        "discrepancy": 1.0,
        "extra_discrepancy": 0.0,
        "cutoff": float(np.median(targets.cutoff)),
        "sd": {},
        "discrepancy_sd": {},
        "rule": judgements.rule,
        "budget": judgements.budget,
        "datasets": datasets,
        "outputs": [n for n, d in pairs if n in counted or (d and d not in datasets)],
    } | _order_cutoffs(judgements)


def _factor(value: float, doc: str) -> Any:
    return param.Number(value, bounds=(0, _LARGEST), doc=doc)


class State(CheckedState):
    """Read or set any parameter; ``view`` is then the region that they give.

    A value that cannot be used raises ``InputError`` and changes nothing. Only ``apply`` writes.
    """

    error = _factor(1.0, "Multiplies every measurement sd.")
    discrepancy = _factor(1.0, "Multiplies every discrepancy sd.")
    extra_discrepancy = _factor(0.0, "Added to every target, in units of its total sd.")
    cutoff = _factor(3.0, "The typical target's cutoff. The others keep their ratio to it.")
    sd = param.Dict({}, doc="Measurement sds by name, before ``error`` multiplies them.")
    discrepancy_sd = param.Dict({}, doc="Discrepancy sds by name, likewise.")
    rule: Any = param.Selector(objects=list(RULES))
    budget = param.Number(0.05, doc="The share of true matches that the joint rule may lose.")
    max_cutoff = _factor(3.0, "On the largest implausibility; 0 is none.")
    second_cutoff = _factor(0.0, "On the second largest.")
    third_cutoff = _factor(0.0, "On the third largest.")
    outputs = param.List([], item_type=str, doc="The targets that count, if their dataset does.")
    datasets = param.List([], item_type=str)

    wave = param.Integer(1)
    inputs = param.List([], item_type=str, doc="The inputs shown.")
    output = param.String("", doc="The target whose own sliders and emulator are shown.")
    along = param.String("", doc="The input of the emulator's slice.")
    condition = param.String("", doc="Selects part of the region, as in 'a > 0.5'.")
    below: Any = param.Selector(objects=list(LAYERS), default="optical depth")
    above: Any = param.Selector(objects=list(LAYERS), default="points by wave")
    zoom = param.Boolean(True)
    by: Any = param.Selector(objects=["wave", "dataset"])
    since = param.Integer(0, doc="The wave from which resolution is measured; 0 is the box.")
    against: Any = param.Selector(objects=list(SWEEPS))

    def __init__(self, study: Study | Survey, *, points: int | None = None, **values: Any) -> None:
        super().__init__()
        self._start(study if isinstance(study, Survey) else Survey(study, points))
        self.set(**values)

    def _start(self, survey: Survey) -> None:
        self.survey, self.view = survey, View.of(survey)
        ranked = inputs_by_constraint(self.view)
        shown: dict[str, Any] = {
            "inputs": self.inputs or ranked[:USUAL_PANELS],
            "along": self.along or ranked[0],
        }
        shown |= {"output": self.output or outputs_by_blame(self.view)[0], "wave": self.view.number}
        self._store(_own_judgements(self.view) | shown)

    def _own(self, wave: int) -> dict[str, Any]:
        view = View.of(self.survey, wave)
        return self.survey.remember(("own", wave), lambda: _own_judgements(view))

    def _targets(self, values: dict[str, Any]) -> Targets:
        targets, own = self.survey.targets, {}
        for column in ("sd", "discrepancy_sd"):
            own[column] = getattr(targets, column).copy()
            for name, sd in values[column].items():
                if not isinstance(sd, int | float | np.number) or not 0 <= sd < np.inf:
                    raise InputError(f"The {column} of {name!r} is {sd!r}; it must be 0 or more.")
                chosen("target", name, targets.names, 1, 1)
                own[column][targets.names.index(name)] = sd
        if values["cutoff"] == 0:
            raise InputError("The cutoff must be positive.")
        return adjusted(
            replace(targets, **own),
            error=values["error"],
            discrepancy=values["discrepancy"],
            cutoff=values["cutoff"] / self._own(values["wave"])["cutoff"],
            extra=values["extra_discrepancy"] * self.survey.error_units,
        )

    def _counting(self, values: dict[str, Any]) -> dict[str, Any]:
        targets, outputs = self.survey.targets, set(values["outputs"])
        for name in outputs - set(targets.names):
            raise InputError(f"There is no target {name!r}.{suggestion(name, targets.names)}")
        for name in values["datasets"]:
            require_choice("A dataset", name, dict.fromkeys(filter(None, targets.datasets)))
        pairs, allowed = (
            zip(targets.names, targets.datasets, strict=True),
            {"", *values["datasets"]},
        )
        counted = [name for name, dataset in pairs if name in outputs and dataset in allowed]
        if not counted:
            raise InputError("At least one target must count. Choose an output and its dataset.")
        return {"outputs": counted, "datasets": []}

    def _judgements(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return those that differ from the study's, as ``Study.update`` takes them."""
        own = self._own(values["wave"])
        differ = {name for name in own if values[name] != own[name]}
        changes = {name: values[name] for name in differ & {"rule", "budget"}}
        if differ & {"rule", *ORDER_CUTOFFS} and values["rule"] not in ("joint", "multivariate"):
            cutoffs = {order: values[name] for name, order in ORDER_CUTOFFS.items() if values[name]}
            if not cutoffs:
                raise InputError("At least one of the rule's cutoffs must be above 0.")
            changes |= {"rule": values["rule"], "cutoffs": cutoffs}
        return changes | (self._counting(values) if differ & {"outputs", "datasets"} else {})

    def _implied(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the values that follow from a new wave or rule."""
        implied, wave = {}, given.get("wave", self.wave)
        require_count("The wave", wave, 1, len(self.survey.waves))
        if wave != self.wave:
            old, now = self._own(self.wave), self.values
            implied = {name: own for name, own in self._own(wave).items() if now[name] == old[name]}
            implied["since"] = min(self.since, wave - 1)
        if (rule := given.get("rule", self.rule)) != self.rule:
            own = self.survey.waves[wave - 1].judgements
            implied |= _order_cutoffs(own if rule == own.rule else Judgements(rule))
        return implied

    def _view(self, values: dict[str, Any]) -> View:
        names = self.survey.inputs.names
        chosen("input", values["inputs"], names, 1, MOST_PANELS)
        chosen("input", values["along"], names, 1, 1)
        chosen("target", values["output"], self.survey.targets.names, 1, 1)
        require_count("since", values["since"], 0, values["wave"] - 1)
        now, view = self.values, self.view
        if any(values[name] != now[name] for name in ("wave", *self._own(self.wave))):
            view = View.of(self.survey, values["wave"]).original
            view = view.under(self._targets(values), **self._judgements(values))
        if values["condition"] and any(values[name] != now[name] for name in ("condition", "wave")):
            meeting(view, values["condition"])
        return view

    def _take(self, values: dict[str, Any]) -> dict[str, Any]:
        values = self._implied(values) | values
        self.view = self._view(self.values | values)
        return values

    def attempt(self, **values: Any) -> bool:
        """Set parameters for a control, which may stand for the chosen output's entry of one."""
        for name in values.keys() & _OF_ONE_OUTPUT:
            whole = _OF_ONE_OUTPUT[name]
            values[whole] = getattr(self, whole) | {self.output: values.pop(name)}
        return super().attempt(**values)

    def reset(self) -> None:
        """Return to the study's own judgements, and keep what is shown."""
        self.set(**self._own(self.wave))

    @property
    def changed(self) -> bool:
        """Whether any judgement differs from the study's."""
        return any(getattr(self, name) != own for name, own in self._own(self.wave).items())

    def record(self) -> Survey:
        """Write the judgements to the study, which works its waves out again; return the result."""
        study, changes = self.survey.study, dict(self.view.changes)
        if Folder(study.path).read_definition().document() != self.survey.definition.document():
            raise InputError(
                "The study was changed after this explorer was opened, and applying would undo "
                "that. Open the explorer again."
            )
        if changes.get("outputs") == self.survey.targets.names:
            changes["outputs"] = []
        study.update(targets=self.view.targets.table(), **changes)
        return Survey(study, self.survey.points)

    def adopt(self, survey: Survey) -> None:
        """Go on with the study as ``record`` left it."""
        applied = set(self.view.changes)
        own = [wave.number for wave in survey.waves if applied & set(wave.record.overrides)]
        self._start(survey)
        but = f" Waves {listed(own)} keep the judgements that were given to them alone." * bool(own)
        self.tell(f"Applied. The study now has these judgements.{but}")

    def apply(self) -> None:
        """Record the judgements in the study. Every wave is fitted and cut again."""
        self.adopt(self.record())
