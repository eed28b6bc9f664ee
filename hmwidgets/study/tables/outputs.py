"""The runs and the emulators beside the targets (Jackson 2018, section 4.6.1)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.emulate import diagnostics
from hmwidgets.emulate.derived import unaimed
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.errors import require_choice
from hmwidgets.match.projection import Frame, marginals
from hmwidgets.match.region import contains
from hmwidgets.study.tables.axes import linear_axis
from hmwidgets.study.tables.choosing import (
    chosen,
    chosen_outputs,
    inputs_by_constraint,
    landmark_waves,
    outputs_by_blame,
)
from hmwidgets.study.tables.pairs import (
    MOST_PANELS,
    USUAL_PANELS,
    Layer,
    Pairs,
    bins_for,
    class_layer,
    run_classes,
    shares,
)
from hmwidgets.study.tables.split import meeting, read_condition
from hmwidgets.study.view import View
from hmwidgets.study.wave import positions

SELECTED = "Selected"
_USUAL_OUTPUTS = 40
_MOST_LINES = 400
_SLICE_POINTS = 201
_TAIL = 0.005


def target_bars(view: View, outputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return each target's value and interval. ``unit`` is its total sd in the study."""
    names, targets = chosen_outputs(view, outputs, _USUAL_OUTPUTS), view.targets
    lower, upper = targets.goals.interval
    columns = {"value": targets.value, "lower": lower, "upper": upper}
    table = pd.DataFrame(columns | {"unit": view.survey.error_units}, targets.names)
    table["dataset"], table["counts"] = targets.datasets, table.index.isin(view.counted)
    return table.loc[names].rename_axis("output")


def run_outputs(
    view: View, outputs: Sequence[str] | None = None, *, by: str = "wave", condition: str = ""
) -> pd.DataFrame:
    """Return a few hundred runs' outputs, indexed by their ordered class (Figures 4.5 and 4.6)."""
    require_choice("by", by, ("wave", "dataset"))
    which, classes = run_classes(view, by)
    if condition:
        which = np.where(read_condition(view, condition).holds(view.runs), len(classes), which)
        classes = [*classes, SELECTED]
    groups, most = [np.flatnonzero(which == k) for k in np.unique(which)], _MOST_LINES
    rows = np.concatenate([own[:: -(-len(own) * len(groups) // most)] for own in groups])
    table = view.runs.iloc[rows][chosen_outputs(view, outputs, _USUAL_OUTPUTS)]
    return table.set_axis(pd.CategoricalIndex(np.array(classes)[which[rows]], classes, True))


def pass_rates(view: View, outputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the share of each wave's runs that meet each target (Figure 4.7)."""
    rates = view.met[chosen_outputs(view, outputs, _USUAL_OUTPUTS)].groupby(level=0).mean()
    rates = rates[rates.index.isin(landmark_waves(view))]
    return rates.rename(index=lambda wave: f"Wave {wave}").T


def variance_ratios(view: View, outputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return each wave's median emulator variance over the error variance (Figure 4.8)."""
    names, waves = view.targets.names, [view.survey.waves[k - 1] for k in landmark_waves(view)]
    ratios = pd.DataFrame({f"Wave {w.number}": w.record.emulator_error for w in waves}, names)
    own, now = view.survey.targets.goals.sd, view.targets.goals.sd
    ratios = ratios.astype(float).mul(own / np.where(now > 0, now, np.nan), axis=0) ** 2
    return ratios.loc[chosen_outputs(view, outputs, _USUAL_OUTPUTS)]


def output_pairs(
    view: View, outputs: Sequence[str] | None = None, *, by: str = "wave", condition: str = ""
) -> Pairs:
    """Return the runs, and the emulators' means in the region, by pairs of outputs (Figure 4.9)."""
    names = chosen("emulated target", outputs, outputs_by_blame(view), USUAL_PANELS, MOST_PANELS)
    bars = target_bars(view, names)
    lower = (bars["value"] - 8 * bars["unit"]).to_numpy()
    upper = (bars["value"] + 8 * bars["unit"]).to_numpy()
    if len(view.original.rows):
        means = view.original.values(names).to_numpy()
        ends = np.quantile(means, [0.01, 0.99], axis=0)
        lower, upper = np.minimum(lower, ends[0]), np.maximum(upper, ends[1])

    bins, y = bins_for(4 * len(view.original.rows), len(names)), view.values(names).to_numpy()
    frame = Frame(np.arange(len(names)), lower, upper, bins)
    sums = frame.sums(y, view.weights)
    part = frame.sums(y, view.weights * (meeting(view, condition) if condition else 0))
    density = np.where(sums > 0, sums / (view.weights.sum() or 1), np.nan)
    runs = class_layer("Runs", frame, view.runs[names].to_numpy(float), *run_classes(view, by))
    boxes = (bars[["lower", "upper"]].to_numpy().T - lower) / (upper - lower)
    return Pairs(
        [linear_axis(*triple) for triple in zip(names, lower, upper, strict=True)],
        runs,
        Layer("depth", "Share of the region", density),
        shares(marginals(sums)),
        np.zeros((len(names), bins)),
        shares(marginals(part), marginals(sums)),
        boxes.T.clip(0, 1),
    )


def _one_output(view: View, output: str | None) -> str:
    ranked = dict.fromkeys(outputs_by_blame(view) + view.wave.record.outputs)
    return chosen("emulated output", output, list(ranked), 1, 1)[0]


def held_out(view: View, output: str | None = None) -> pd.DataFrame:
    """Return runs beside the median and 99% interval predicted without them (Figure 4.4)."""
    name, arrays = _one_output(view, output), view.wave.arrays
    column, emulators = view.wave.record.outputs.index(name), view.wave.emulators_of([name])
    rows = np.isfinite(arrays.held_out.mean[:, column] + arrays.checked[:, column])
    latent = Prediction(*(part[rows][:, [column]] for part in arrays.held_out))
    table = pd.DataFrame({"run": arrays.checked[rows, column]})
    for label, share in {"predicted": 0.5, "lower": _TAIL, "upper": 1 - _TAIL}.items():
        table[label] = emulators.quantile(latent, share)[:, 0]
    return table.rename_axis(columns=name)


def standardised_errors(view: View, outputs: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the held-out errors in emulator sds (2.5.68): a row per run, a column per target."""
    arrays = view.wave.arrays
    errors = diagnostics.standardised_errors(arrays.emulators, arrays.held_out, arrays.checked)
    table = pd.DataFrame(errors, columns=view.wave.record.outputs)
    return table[chosen_outputs(view, outputs, _USUAL_OUTPUTS)]


def central_point(view: View) -> Floats:
    """Return the plausible point nearest the region's mean or, failing that, a deep one."""
    source = view if len(view.rows) else view.original
    if len(source.rows) == 0:
        return np.asarray(view.cloud.points[-1])
    centre = np.average(source.x, axis=0, weights=source.weights)
    return np.asarray(source.x[((source.x - centre) ** 2).sum(axis=1).argmin()])


def emulator_slice(view: View, output: str | None = None, along: str | None = None) -> pd.DataFrame:
    """Return an output's median and 99% interval along one input, through the region's centre."""
    name, inputs = _one_output(view, output), view.survey.inputs
    along = chosen("input", along, inputs_by_constraint(view), 1, 1)[0]
    x = np.tile(central_point(view), (_SLICE_POINTS, 1))
    x[:, positions([along], inputs.names)[0]] = np.linspace(0, 1, _SLICE_POINTS)
    emulators = unaimed(view.wave.emulators_of([name]))
    latent, levels = emulators.latent(x), {"median": 0.5, "lower": _TAIL, "upper": 1 - _TAIL}
    columns = {label: emulators.quantile(latent, share)[:, 0] for label, share in levels.items()}
    earlier = [wave.cut for wave in view.survey.waves[: view.number - 1]]
    table = pd.DataFrame(columns | {"trained here": contains(earlier, x)})
    return table.set_axis(pd.Index(inputs.from_unit(x)[along])).rename_axis(columns=name)
