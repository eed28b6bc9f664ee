"""What has been learnt about the inputs (Jackson 2018, sections 4.6.2 and 4.6.3)."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_choice, require_count
from hmwidgets.match import resolution
from hmwidgets.match.rules import implausibility
from hmwidgets.problem.inputs import MOST_INPUTS
from hmwidgets.study import screening
from hmwidgets.study.tables.choosing import (
    chosen,
    chosen_outputs,
    inputs_by_constraint,
    landmark_waves,
)
from hmwidgets.study.view import View, adjusted
from hmwidgets.study.wave import Wave, positions

FEWEST_EFFECTIVE = 100
SWEEPS: dict[str, Floats] = {
    "cutoff": np.linspace(1, 5, 17),
    "discrepancy": np.linspace(0, 3, 13),
    "error": 2.0 ** np.linspace(-2, 2, 17),
}
_USUAL_INPUTS = 40
_BOX_POINTS = 2000


def _inputs(view: View, inputs: Sequence[str] | None) -> list[str]:
    return chosen("input", inputs, inputs_by_constraint(view), _USUAL_INPUTS, MOST_INPUTS)


def _among(view: View, matrix: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """Return the named inputs' covariance over the box, and their part of ``matrix``."""
    columns = positions(names, view.survey.inputs.names)
    return resolution.box_covariance(len(names)), matrix[np.ix_(columns, columns)]


def input_resolution(view: View, inputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the share of each input's variance resolved, now and under the study's judgements."""
    names = _inputs(view, inputs)
    columns = positions(names, view.survey.inputs.names)
    now, own = view.resolved_of(columns), view.original.resolved[columns]
    return pd.DataFrame({"resolution": now, "original": own}, pd.Index(names, name="input"))


def _stages(view: View, by: str, waves: Sequence[int]) -> dict[str, tuple[Floats, Floats]]:
    """Return the points and covariance of each region on the way to this one."""
    require_choice("by", by, ("wave", "dataset"))

    def saved(wave: Wave) -> tuple[Floats, Floats]:
        x = wave.arrays.population.points
        return x, resolution.covariance(x)

    stages = {}
    if by == "wave":
        earlier = [view.survey.waves[number - 1] for number in waves if number < view.number]
        stages = {f"Wave {wave.number}": saved(wave) for wave in earlier if wave.volume.value}
    for k in range(1, len(view.datasets)) if by == "dataset" else ():
        with suppress(InputError):  # a second or third maximum needs that many targets
            part = view.under(outputs=view.counted, datasets=view.datasets[:k])
            few = " (few points)" * (part.effective_points < FEWEST_EFFECTIVE)
            stages[" + ".join(view.datasets[:k]) + few] = part.x, part.covariance
    last = f"Wave {view.number}" if by == "wave" else " + ".join(view.datasets) or "All targets"
    stages[last] = view.x, view.covariance
    return {stage: parts for stage, parts in stages.items() if len(parts[0])}


def input_spread(
    view: View, inputs: Sequence[str] | None = None, *, by: str = "wave"
) -> pd.DataFrame:
    """Return each input's variance and range at each stage (Figures 4.17-4.19).

    ``variance`` is a share of that over the box. The range runs from ``start`` to ``end`` on the
    input's scale of 0 to 1, which is from ``lower`` to ``upper`` in its units.
    """
    names, ranges, rows = _inputs(view, inputs), view.survey.inputs, []
    for stage, (x, covariance) in _stages(view, by, landmark_waves(view)).items():
        ends = np.stack([x.min(axis=0), x.max(axis=0)])
        units, left = ranges.from_unit(ends), 12 * covariance.diagonal()
        for name, j in zip(names, positions(names, ranges.names), strict=True):
            rows.append([name, stage, left[j], *ends[:, j], *units[name]])
    columns = ["input", "stage", "variance", "start", "end", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns)


def resolution_measures(
    view: View, inputs: Sequence[str] | None = None, *, by: str = "wave", since: int = 0
) -> pd.DataFrame:
    """Return the measures 4.6.25-27 of a set of inputs, by default of all, at each stage.

    Each is measured from the region after wave ``since``, or from the whole box if that is 0.
    """
    names = view.survey.inputs.names if inputs is None else _inputs(view, inputs)
    require_count("since", since, 0, view.number - 1)
    stages = _stages(view, by, range(since + 1, view.number))
    before = resolution.box_covariance(len(names))
    if since and (start := view.survey.waves[since - 1]).volume.value:
        before = _among(view, resolution.covariance(start.arrays.population.points), names)[1]
    rows = [
        [
            float(resolution.resolution(before, _among(view, covariance, names)[1], measure))
            for measure in resolution.MEASURES
        ]
        for _, covariance in stages.values()
    ]
    return pd.DataFrame(rows, list(stages), list(resolution.MEASURES))


def pair_resolution(view: View, inputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the resolution 4.6.25 of each pair of inputs (Figure 4.20)."""
    names = _inputs(view, inputs)
    values = resolution.pair_resolution(*_among(view, view.covariance, names))
    return pd.DataFrame(values, names, names)


def pair_correlation(view: View, inputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the squared correlation of each pair of inputs over the region (Figure 4.21)."""
    names = _inputs(view, inputs)
    values = resolution.squared_correlation(_among(view, view.covariance, names)[1])
    return pd.DataFrame(values if len(view.rows) else np.nan, names, names)


def informs(
    view: View, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return how much of each input's variance each target would resolve alone (Figure 4.22).

    A target that leaves under 20 of the points, which are uniform over the box, gives NaN.
    """
    survey, names, targets = view.survey, _inputs(view, inputs), chosen_outputs(view, outputs, 40)
    x = np.random.default_rng(0).random((_BOX_POINTS, len(survey.inputs.names)))
    prediction = survey.remember(
        ("box", view.number, *targets),
        lambda: screening.predict(survey.waves[: view.number], x, targets),
    )
    goals = view.targets.goals.select(positions(targets, view.targets.names))
    x = x[:, positions(names, survey.inputs.names)]
    columns = {
        target: 1 - x[passes].var(axis=0, ddof=1) / x.var(axis=0, ddof=1)
        if passes.sum() >= 20
        else np.nan
        for target, passes in zip(
            targets, (implausibility(goals, prediction) <= goals.cutoff).T, strict=True
        )
    }
    return pd.DataFrame(columns, names)


def wave_progress(view: View) -> pd.DataFrame:
    """Return each wave's volume, and the share of its own runs that match (Table 4.6)."""
    matches, rows = view.met[view.counted].all(axis=1), []
    for wave in view.survey.waves[: view.number]:
        volume = view.volume if wave.number == view.number else wave.volume
        own = int(matches[matches.index == wave.number].sum())
        share = own / wave.runs if wave.runs else np.nan
        rows.append([wave.number, wave.runs, own, share, volume.value, volume.lower, volume.upper])
    columns = ["wave", "runs", "matches", "yield", "volume", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns).set_index("wave")


def volume_sweep(view: View, against: str = "cutoff") -> pd.DataFrame:
    """Return the volume as one judgement varies and the others stay as the view has them.

    "cutoff" is the typical target's, "error" multiplies all measurement sds, and "discrepancy"
    is added to every target, in units of its total sd in the study.
    """
    require_choice("against", against, SWEEPS)
    typical, rows = float(np.median(view.targets.cutoff)), []
    now = {"cutoff": typical, "discrepancy": 0.0, "error": 1.0}[against]
    for value in np.union1d(SWEEPS[against], [now]):
        targets = adjusted(
            view.targets,
            cutoff=value / typical if against == "cutoff" else 1.0,
            error=value if against == "error" else 1.0,
            extra=value * view.survey.error_units if against == "discrepancy" else 0.0,
        )
        tried = view.under(targets)
        volume, sound = tried.volume, tried.effective_points >= FEWEST_EFFECTIVE
        rows.append([value, volume.value, volume.lower, volume.upper, sound, value == now])
    columns = [against, "volume", "lower", "upper", "enough points", "now"]
    return pd.DataFrame(rows, columns=columns).set_index(against)
