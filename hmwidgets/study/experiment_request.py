"""A question about experiments as plain values, which a command, a slider or a report can hold."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hmwidgets import experiments as parts
from hmwidgets.errors import InputError, require_choice
from hmwidgets.experiments import Criterion
from hmwidgets.experiments.criteria import Transform
from hmwidgets.experiments.setting import require_number
from hmwidgets.study.experiment_candidates import as_list
from hmwidgets.study.experiments import CHOOSING, Experiments, taken

TRANSFORMS: dict[str, type[Transform] | None] = {
    "linear": None,
    "log": parts.Log,
    "log-remaining": parts.LogRemaining,
    "power": parts.Power,
    "shifted-power": parts.ShiftedPower,
}
COMPOSING = ("resolve", "mix", "favour", "ramp", "transform", "alpha", "gamma", "cost_power")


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


class Request(NamedTuple):
    """Candidates, the arguments of ``compose``, and the arguments of ``choose``."""

    experiments: Experiments
    composition: dict[str, Any]
    goal: dict[str, Any]

    @classmethod
    def of(cls, source: str | Path, options: Mapping[str, Any]) -> "Request":
        """Read the candidates from a study's folder, or from a table of outputs."""
        rest = {name: value for name, value in options.items() if value is not None}
        composition, goal = taken(rest, COMPOSING), taken(rest, ("n", "given", *CHOOSING))
        compose(**composition)
        if Path(source).is_dir():
            from hmwidgets.study.experiment_sources import study_experiments
            from hmwidgets.study.study import Study

            if "inputs" in rest:
                raise InputError("A study has its own inputs. Give them only with a table.")
            return cls(study_experiments(Study.open(source), **rest), composition, goal)
        if {"source", "control"} & set(rest) or isinstance(rest.get("points"), int):
            raise InputError(f"{source} is no study, so source, control and points do not apply.")
        return cls(Experiments(Path(source), **rest), composition, goal)

    @property
    def criterion(self) -> Criterion:
        return compose(**self.composition)
