"""A question about experiments as plain values, which a command, a slider or a report can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from hmwidgets import experiments as parts
from hmwidgets.errors import InputError, require_choice
from hmwidgets.experiments import Criterion
from hmwidgets.experiments.criteria import Transform
from hmwidgets.experiments.setting import require_number
from hmwidgets.study.experiment_candidates import as_list
from hmwidgets.study.experiment_choice import Choice
from hmwidgets.study.experiments import CHOOSING, Experiments, taken
lazy from hmwidgets.study.experiment_robustness import Robustness
lazy from hmwidgets.study.experiment_sources import study_experiments
lazy from hmwidgets.study.study import Study

TRANSFORMS: dict[str, type[Transform] | None] = {
    "linear": None,
    "log": parts.Log,
    "log-remaining": parts.LogRemaining,
    "power": parts.Power,
    "shifted-power": parts.ShiftedPower,
}
COMPOSING = ("resolve", "mix", "favour", "ramp", "transform", "alpha", "gamma", "cost_power")
DOUBTS: dict[str, tuple[str, str]] = {
    "own error": ("sd_factor:{}", "Further factor on the sd of {}"),
    "own cost": ("cost_factor:{}", "Factor on the cost of {}"),
    "cutoff": ("cutoff", "Cutoff"),
    "alpha": ("alpha", "The transform's alpha"),
}
"""Each has the name of a range and its label. "Own" means of the first choice, or of its group."""
_SHOWN = 20


def _transformed(inner: Criterion, name: str, alpha: float | None, gamma: int | None) -> Criterion:
    require_choice("The transform", name, TRANSFORMS)
    shape = {key: v for key, v in {"alpha": alpha, "gamma": gamma}.items() if v is not None}
    if (alpha is not None and name == "linear") or (gamma is not None and name != "shifted-power"):
        raise InputError(f"The {name} transform has no {list(shape)[-1]}. Choose another.")
    transform = TRANSFORMS[name]
    return transform(inner, **shape) if transform else inner


def compose(
    resolve: Sequence[str] = (),
    mix: float | None = None,
    favour: Sequence[Sequence[Any]] = (),
    ramp: Sequence[float] | None = None,
    transform: str = "linear",
    alpha: float | None = None,
    gamma: int | None = None,
    cost_power: float = 0.0,
) -> Criterion:
    """Return transform((1 - mix) space cut out + mix resolution) / cost ** cost_power.

    ``mix`` is 1 by default if there are names to ``resolve``. ``favour`` holds the arguments of
    each ``Within``, and ``ramp`` those of ``Ramp``.
    """
    names = as_list(resolve)
    mix = float(bool(names)) if mix is None else mix
    require_number("mix", mix)
    if not 0 <= mix <= bool(names):
        raise InputError(f"mix is {mix:g}; it is a share from 0 to 1, and needs names to resolve.")
    weights = [parts.Within(*region) for region in favour]
    criterion: Criterion = parts.SpaceCutOut(weights, parts.Ramp(*ramp) if ramp else None)
    if mix:
        resolved = parts.Resolution(names)
        criterion = resolved if mix == 1 else (1 - mix) * criterion + mix * resolved
    criterion = _transformed(criterion, transform, alpha, gamma)
    return parts.PerCost(criterion, cost_power) if cost_power else criterion


@dataclass(frozen=True, eq=False)
class Request:
    """Candidates, the arguments of ``compose`` and of ``choose``, and the answers to them.

    ``doubt`` is what ``robustness`` varies beside the size of all errors: one of ``DOUBTS``.
    """

    experiments: Experiments
    composition: Mapping[str, Any] = field(default_factory=dict)
    goal: Mapping[str, Any] = field(default_factory=dict)
    doubt: str = "own error"

    @classmethod
    def of(cls, source: str | Path, options: Mapping[str, Any]) -> Request:
        """Read the candidates from a study's folder, or from a table of outputs."""
        rest = {name: value for name, value in options.items() if value is not None}
        composition, goal = taken(rest, COMPOSING), taken(rest, ("n", "given", *CHOOSING))
        compose(**composition)
        if Path(source).is_dir():
            if "inputs" in rest:
                raise InputError("A study has its own inputs. Give them only with a table.")
            return cls(study_experiments(Study.open(source), **rest), composition, goal)
        if {"source", "control"} & set(rest) or isinstance(rest.get("points"), int):
            raise InputError(f"{source} is no study, so source, control and points do not apply.")
        return cls(Experiments(Path(source), **rest), composition, goal)

    @cached_property
    def criterion(self) -> Criterion:
        return compose(**self.composition)

    @property
    def given(self) -> Any:
        return self.goal.get("given", ())

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return self.experiments.rank(self.criterion, given=self.given)

    @property
    def best(self) -> pd.DataFrame:
        """The top of the ranking."""
        return self.ranking.head(_SHOWN)

    @cached_property
    def distribution(self) -> pd.DataFrame:
        return self.experiments.distribution(self.criterion, given=self.given)

    @cached_property
    def choice(self) -> Choice:
        return self.experiments.choose(criterion=self.criterion, **self.goal)

    @cached_property
    def doubts(self) -> dict[str, str]:
        """The two ranges of ``robustness``, each with a label."""
        require_choice("What to doubt", self.doubt, DOUBTS)
        if self.doubt == "alpha" and self.composition.get("transform", "linear") == "linear":
            raise InputError("The linear transform has no alpha to vary. Choose another.")
        name, label = DOUBTS[self.doubt]
        (first,) = self.experiments.candidates.positions([self.choice.chosen[0]])
        own = self.experiments.groups[first] or self.experiments.candidates.experiments[first]
        return {"sd_factor": "Factor on every error sd", name.format(own): label.format(own)}

    def _range(self, name: str) -> tuple[float, float]:
        """Return a range that has the present value in its middle."""
        if name == "cutoff":
            cutoff = self.experiments.assumptions.cutoff
            return cutoff / 1.5, cutoff * 1.5
        if name == "alpha":
            shape = next(part for part in self.criterion.walk() if isinstance(part, Transform))
            if isinstance(shape, parts.ShiftedPower):
                return shape.alpha - 0.5, shape.alpha + 0.5
            return shape.alpha / 10, shape.alpha * 10
        return (0.25, 4.0) if name == "sd_factor" else (0.5, 2.0)

    @cached_property
    def robustness(self) -> Robustness:
        goal = {k: v for k, v in self.goal.items() if k not in ("reach", "search")}
        if "budget" not in goal:
            goal["n"] = len(self.choice.steps)
        ranges = {name: self._range(name) for name in self.doubts}
        criterion, rival = partial(compose, **self.composition), self.choice.times
        return self.experiments.robustness(ranges, criterion, runs=24, rivals=[rival], **goal)
