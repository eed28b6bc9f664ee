"""Every plot by name: which table it draws, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

from bokeh.plotting import figure

from hmwidgets.errors import InputError, listed, require_choice
from hmwidgets.plots import learning, mosaic, outputs
from hmwidgets.study.study import Study
from hmwidgets.study.tables import learning as learnt
from hmwidgets.study.tables import outputs as seen
from hmwidgets.study.tables import pairs, split
from hmwidgets.study.view import View

_SIZES = ("width", "height", "sizing_mode")


@dataclass(frozen=True)
class Entry:
    """``table`` works the numbers out from a view, and ``draw`` turns them into a figure."""

    title: str
    caption: str
    table: Callable[..., Any]
    draw: Callable[..., figure]
    beside: Callable[[View, Any], dict[str, Any]] = lambda view, table: {}

    @property
    def options(self) -> list[str]:
        return list(signature(self.table).parameters)[1:]


def _bars_of_runs(view: View, table: Any) -> dict[str, Any]:
    return {"bars": seen.target_bars(view, list(table.columns))}


def _bars_of_split(view: View, table: Any) -> dict[str, Any]:
    return {"bars": seen.target_bars(view, list(table["output"].unique()) or None)}


def _beside_slice(view: View, table: Any) -> dict[str, Any]:
    inputs, name = view.survey.inputs, table.columns.name
    return {
        "bars": seen.target_bars(view, [name]) if name in view.targets.names else None,
        "log": inputs.scales[inputs.names.index(table.index.name)] == "log",
    }


PLOTS = {
    "pairs": Entry(
        "Input pairs",
        "Each panel is the region seen along two inputs. Optical depth is the share of the box "
        "behind a cell that is plausible. The diagonal has each input's histogram.",
        pairs.input_pairs,
        mosaic.pairs_plot,
    ),
    "resolution": Entry(
        "Variance resolved",
        "How much of each input's variance the observations have removed.",
        learnt.input_resolution,
        learning.resolution_plot,
    ),
    "variance": Entry(
        "Variance by stage",
        "An input whose dots fall towards zero is pinned down. One that stays near 1 is not.",
        learnt.input_spread,
        learning.variance_plot,
    ),
    "ranges": Entry(
        "Range by stage",
        "The lowest and highest plausible value of each input. With many inputs, ranges shrink "
        "far less than variances, because other inputs can make up for an extreme value.",
        learnt.input_spread,
        learning.range_plot,
    ),
    "measures": Entry(
        "Resolution measures",
        "Three summaries of what is known of a set of inputs: 0 is nothing and 1 everything. "
        "From the whole box, the mean and the trace agree.",
        learnt.resolution_measures,
        learning.measures_plot,
    ),
    "pair resolution": Entry(
        "Pair resolution",
        "How much of each pair's joint variance is resolved. The diagonal is each input alone.",
        learnt.pair_resolution,
        learning.pair_resolution_plot,
    ),
    "correlation": Entry(
        "Correlation",
        "A dark pair is known better together than apart: one input can make up for the other.",
        learnt.pair_correlation,
        learning.correlation_plot,
    ),
    "informs": Entry(
        "What informs what",
        "The share of each input's variance that each target would resolve by itself.",
        learnt.informs,
        learning.informs_plot,
    ),
    "progress": Entry(
        "Volume and yield",
        "The region should shrink from wave to wave, and the share of runs that match should rise.",
        learnt.wave_progress,
        learning.progress_plot,
    ),
    "sweep": Entry(
        "Volume against a judgement",
        "The steeper the line, the more the answer depends on this judgement.",
        learnt.volume_sweep,
        learning.sweep_plot,
    ),
    "runs": Entry(
        "Runs and targets",
        "Each line is one simulator run. A run matches if it passes through every box.",
        seen.run_outputs,
        outputs.runs_plot,
        _bars_of_runs,
    ),
    "passing": Entry(
        "Share passing",
        "A target that few early runs pass is informative. One that few late runs pass is hard "
        "to emulate, or pulls against the others.",
        seen.pass_rates,
        outputs.pass_plot,
    ),
    "output pairs": Entry(
        "Output pairs",
        "Runs at the lower left, and the emulators' means over the region at the upper right. "
        "The boxes are the targets.",
        seen.output_pairs,
        mosaic.pairs_plot,
    ),
    "split": Entry(
        "Split by the condition",
        "Outputs whose two boxes differ would tell the two parts of the region apart.",
        split.split_outputs,
        outputs.split_plot,
        _bars_of_split,
    ),
    "errors": Entry(
        "Standardised errors",
        "Each dot is a run that the emulator had not seen. About 1 in 75 should leave the band.",
        seen.standardised_errors,
        outputs.errors_plot,
    ),
    "held out": Entry(
        "Predicted against simulated",
        "An honest emulator's intervals cross the dashed line. A sharp one's are short too.",
        seen.held_out,
        outputs.held_out_plot,
    ),
    "emulator variance": Entry(
        "Emulator variance",
        "Once every target is well below the dashed line, more runs would change little.",
        seen.variance_ratios,
        outputs.variance_ratio_plot,
    ),
    "slice": Entry(
        "Emulator slice",
        "One input varies, and the others stay at a plausible point near the region's centre.",
        seen.emulator_slice,
        outputs.slice_plot,
        _beside_slice,
    ),
}


def plot(source: Study | View, name: str, **options: Any) -> figure:
    """Return one of the ``PLOTS``. ``options`` are its table's, or width, height or sizing_mode.

    To draw several plots of one study, make a ``View`` of it once and pass that.
    """
    require_choice("The plot", name, PLOTS)
    entry, size = PLOTS[name], {key: options.pop(key) for key in _SIZES if key in options}
    if unknown := set(options) - set(entry.options):
        known = listed([*entry.options, *_SIZES], 20)
        raise InputError(f"The plot {name!r} has no option {listed(unknown)}. It takes {known}.")
    if "width" in size:
        size.setdefault("sizing_mode", "fixed")
    view = source if isinstance(source, View) else View.of(source)
    table = entry.table(view, **options)
    return entry.draw(table, **entry.beside(view, table), **size)
