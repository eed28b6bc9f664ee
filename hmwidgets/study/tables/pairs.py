"""The region projected onto each pair of inputs (Jackson 2018, Figures 4.10-4.15 and 4.24)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.errors import require_choice, require_count
from hmwidgets.match.projection import Frame, marginals
from hmwidgets.match.rules import implausibility
from hmwidgets.problem.goals import Goals
from hmwidgets.study.tables.axes import Axis, input_axes
from hmwidgets.study.tables.choosing import chosen, inputs_by_constraint, landmark_waves
from hmwidgets.study.tables.split import meeting, read_condition
from hmwidgets.study.view import View
from hmwidgets.study.wave import positions

USUAL_PANELS = 6
MOST_PANELS = 16
BIN_STEP = 12
_HIGHEST = 99.0


@dataclass(frozen=True)
class Layer:
    """A number for each cell of each panel: [i, j, a, b] is bin a of axis i and bin b of axis j.

    By ``kind`` it is a "depth", an "implausibility", a "share" or the index of one of the
    ``classes``. A cell with no point is NaN. ``middle`` is where a diverging palette turns.
    """

    kind: str
    title: str
    values: Floats
    classes: list[str] = field(default_factory=list)
    middle: float = 0.5


@dataclass(frozen=True)
class Pairs:
    """A pairs plot's numbers. Each histogram has a row per axis, and each row sums to 1.

    ``chosen`` is the part of ``histograms`` that meets a condition, and ``original`` the
    histograms under the study's own judgements. ``boxes`` are target intervals, as positions.
    """

    axes: list[Axis]
    below: Layer
    above: Layer
    histograms: Floats
    original: Floats
    chosen: Floats
    boxes: Floats | None = None


def shares(histograms: Floats, of: Floats | None = None) -> Floats:
    """Divide each row by its own sum, or by that of the same row of ``of``."""
    total = (histograms if of is None else of).sum(axis=1, keepdims=True)
    return histograms / np.where(total > 0, total, 1)


def bins_for(points: int, panels: int) -> int:
    """Return a number of bins that leaves several points in a cell, and cells that can be seen."""
    return BIN_STEP * max(1, min(round(np.sqrt(points / 10) / BIN_STEP), 24 // panels, 5))


def bins_for_points(panels: int) -> int:
    """Return a number of bins so fine that a cell looks like a point."""
    return BIN_STEP * int(np.clip(30 // panels, 2, 8))


def class_layer(title: str, frame: Frame, x: Floats, which: Ints, classes: list[str]) -> Layer:
    """Return points layered so that each cell shows the highest class in it."""
    fine = replace(frame, bins=bins_for_points(len(frame.columns)))
    return Layer("classes", title, -fine.minima(x, -which), classes)


def run_classes(view: View, by: str) -> tuple[Ints, list[str]]:
    """Class the runs by "wave", or by how many datasets in turn they match. Matches come last."""
    met = view.met[view.counted]
    if by == "wave":
        starts = landmark_waves(view)
        spans = zip(starts, [*starts[1:], view.number + 1], strict=True)
        classes = [f"Wave {a}" if b == a + 1 else f"Waves {a}-{b - 1}" for a, b in spans]
        which = np.searchsorted(starts, met.index, side="right") - 1
        return np.where(met.all(axis=1), len(starts), which), [*classes, "Match"]
    dataset = dict(zip(view.targets.names, view.targets.datasets, strict=True))
    earlier, columns = view.datasets[:-1], np.array([dataset[name] for name in met])
    passed = [met.loc[:, columns == name].all(axis=1) for name in earlier] + [met.all(axis=1)]
    classes = [" + ".join(earlier[: k + 1]) for k in range(len(earlier))]
    return np.cumprod(passed, axis=0).sum(axis=0), ["Others", *classes, "Match"]


def _limits(view: View, columns: Ints, zoom: bool) -> tuple[Floats, Floats]:
    """Leave room around the study's own region, so that the axes stay still as a slider moves."""
    own = view.original.x
    if not zoom or len(own) == 0:
        return np.zeros(len(columns)), np.ones(len(columns))
    low, high = view.survey.remember(("extent", view.number), lambda: (own.min(0), own.max(0)))
    low, high = low[columns], high[columns]
    low, high = low - 0.6 * (high - low), high + 0.6 * (high - low)
    gained = view.rows[view.cloud.level[view.rows] < view.cloud.waves]
    for k in np.flatnonzero((low > 0) | (high < 1)) if len(gained) else ():
        outer, step = view.cloud.points[gained, columns[k]], (high[k] - low[k]) / 4 + 1e-12
        low[k] -= step * np.ceil(max(low[k] - outer.min(), 0) / step)
        high[k] += step * np.ceil(max(outer.max() - high[k], 0) / step)
    return np.clip(low, 0, 1 - 1e-9), np.clip(high, low + 1e-9, 1)


@dataclass(frozen=True)
class _Window:
    """Some inputs of a view, between limits on the unit cube."""

    view: View
    frame: Frame
    condition: str = ""

    def remember[Result](self, what: str, compute: Callable[[], Result]) -> Result:
        """Return something that depends on the wave and the frame, but on no judgement."""
        frame = self.frame
        key = (what, self.view.number, frame.bins, *frame.columns, *frame.lower, *frame.upper)
        return self.view.survey.remember_briefly(key, compute)

    @cached_property
    def sums(self) -> Floats:
        return self.frame.sums(self.view.cloud.points, self.view.weights, self.view.rows)

    @cached_property
    def chosen_sums(self) -> Floats:
        view = self.view
        if not self.condition:
            return np.zeros(self.sums.shape)
        weights = view.weights * meeting(view, self.condition)
        return self.frame.sums(view.cloud.points, weights, view.rows)


def _depth(window: _Window) -> Layer:
    side = (window.frame.upper - window.frame.lower) / window.frame.bins
    depth = window.sums / np.outer(side, side)[:, :, None, None]
    return Layer("depth", "Optical depth", np.where(depth > 0, depth, np.nan))


def _split(window: _Window) -> Layer:
    read_condition(window.view, window.condition)
    share = window.chosen_sums / np.where(window.sums > 0, window.sums, np.nan)
    return Layer("share", "Share meeting the condition", share)


def _waves(window: _Window) -> Layer:
    cloud = window.view.cloud
    finer = max(bins_for_points(len(window.frame.columns)) // window.frame.bins, 1)
    if finer > 1:
        window = _Window(window.view, replace(window.frame, bins=finer * window.frame.bins))
    cut = window.remember(
        "waves", lambda: -window.frame.minima(cloud.points, -cloud.level.clip(max=cloud.waves - 1))
    )
    classes = [*(f"Wave {k + 1}" for k in range(cloud.waves)), "Plausible"]
    which = np.where(window.sums > 0, cloud.waves, cut)
    return Layer("classes", "Points, by the wave that cut them", which, classes)


def _runs(window: _Window, by: str) -> Layer:
    inputs, runs = window.view.survey.inputs, window.view.survey.runs
    x = window.view.survey.remember("x", lambda: inputs.to_unit(inputs.numbers_of(runs)))
    x = x[runs.index <= window.view.number]
    title = "Runs, by wave" if by == "wave" else "Runs, by the datasets that they match"
    return class_layer(title, window.frame, x, *run_classes(window.view, by))


def _in_target_sds(goals: Goals, prediction: Prediction, emulator_sds: float) -> Floats:
    """Equations 4.6.20, 4.6.22 and 4.6.23: the miss if the emulator errs by this many sds."""
    reach = emulator_sds * np.sqrt(prediction.variance)
    if emulator_sds > 0:
        miss = np.maximum(*(goals.miss(prediction.mean + sign * reach) for sign in (-1, 1)))
    else:
        miss = np.maximum(goals.miss(prediction.mean) + reach, 0)
    return miss / np.maximum(goals.sd, 1e-150)


def largest_implausibility(view: View, rows: Ints, emulator_sds: float | None = None) -> Floats:
    """Return the maximum over outputs, for rows of the cloud, by the last wave that held each."""
    cloud, largest = view.cloud, np.zeros(len(rows))
    last = max((k for k, judge in enumerate(view.judges) if judge.names), default=0)
    waves = np.minimum(cloud.level[rows], last)
    if emulator_sds is not None:
        waves[:] = last
    for wave, judge in enumerate(view.judges):

        def worst(prediction: Prediction, goals: Goals = judge.rule.goals) -> Floats:
            if emulator_sds is None:
                return implausibility(goals, prediction).max(axis=1)
            return _in_target_sds(goals, prediction, emulator_sds).max(axis=1)

        if judge.names and (own := waves == wave).any():
            largest[own] = cloud.map(worst, wave, rows[own], judge.columns, in_units=True)
    return np.minimum(largest, _HIGHEST)


def _implausibility(window: _Window, title: str, emulator_sds: float | None = None) -> Layer:
    view = window.view
    rows = np.arange(len(view.cloud.points)) if emulator_sds is None else view.rows
    values = largest_implausibility(view, rows, emulator_sds)
    lowest = window.frame.minima(view.cloud.points, values, rows)
    return Layer("implausibility", title, lowest, middle=float(np.median(view.targets.cutoff)))


LAYERS: dict[str, Callable[[_Window], Layer]] = {
    "optical depth": _depth,
    "minimum implausibility": lambda w: _implausibility(w, "Minimum implausibility"),
    "points by wave": _waves,
    "runs by wave": lambda w: _runs(w, "wave"),
    "runs by dataset": lambda w: _runs(w, "dataset"),
    "no emulator error": lambda w: _implausibility(w, "Implausibility of the mean", 0.0),
    "lowest credible": lambda w: _implausibility(w, "Lowest credible implausibility", -3.0),
    "highest credible": lambda w: _implausibility(w, "Highest credible implausibility", 3.0),
    "split": _split,
}


def input_pairs(
    view: View,
    inputs: Sequence[str] | None = None,
    *,
    below: str = "optical depth",
    above: str = "points by wave",
    zoom: bool = True,
    condition: str = "",
    bins: int | None = None,
) -> Pairs:
    """Return two of the ``LAYERS`` for these inputs, or for the most constrained.

    Optical depth is the share of the box behind a cell that is plausible (4.6.18).
    """
    for layer in (below, above):
        require_choice("The layer", layer, LAYERS)
    survey = view.survey
    names = chosen("input", inputs, inputs_by_constraint(view), USUAL_PANELS, MOST_PANELS)
    if bins is None:
        bins = bins_for(len(view.original.rows) or len(view.cloud.points) // 10, len(names))
    require_count("The number of bins", bins, 2, 96)
    columns = positions(names, survey.inputs.names)
    lower, upper = _limits(view, columns, zoom)
    window = _Window(view, Frame(columns, lower, upper, bins), condition)

    def unchanging() -> tuple[list[Axis], Floats]:
        original = _Window(view.original, window.frame)
        return input_axes(survey.inputs, names, lower, upper), shares(marginals(original.sums))

    axes, original = window.remember("axes", unchanging)
    histograms = marginals(window.sums)
    return Pairs(
        axes,
        LAYERS[below](window),
        LAYERS[above](window),
        shares(histograms),
        original,
        shares(marginals(window.chosen_sums), histograms),
    )
