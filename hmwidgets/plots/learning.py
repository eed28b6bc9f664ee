"""Figures of what has been learnt about the inputs. Each takes a table of study.tables.learning."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, NumeralTickFormatter
from bokeh.plotting import figure

from hmwidgets.plots import charts, style

_MEASURES = {
    "determinant": "Joint (determinant)",
    "mean": "Mean of the inputs' own",
    "trace": "Canonical (trace)",
}
_SWEEPS = {
    "cutoff": "Cutoff",
    "discrepancy": "Added discrepancy sd, in units of each target's total sd",
    "error": "Factor on the measurement sd",
}
_VOLUME = "Plausible share of the input box"


class ResolutionBars:
    """The variance resolved for each input, beside that under the study's own judgements."""

    def __init__(self, table: pd.DataFrame, **options: Any) -> None:
        names = list(table.index)
        y_range = (max(len(names), 4) - 0.4, -0.6)
        defaults: dict[str, Any] = {"x_range": (-0.03, 1.04), "y_range": y_range, "tools": "save"}
        defaults |= {"height": 130 + 22 * max(len(names), 4), "name": "resolution"}
        self.figure = plot = style.new_figure("Variance resolved", **defaults | options)
        style.name_ticks(plot.yaxis[0], names)
        plot.xaxis.update(formatter=NumeralTickFormatter(format="0%"), ticker=[0, 0.5, 1])
        plot.ygrid.visible = False
        self._source = source = ColumnDataSource(self._data(table), name="resolved", syncable=False)
        bars = plot.hbar(
            "y", min(0.66, 0.1 * max(len(names), 3)), "resolution", source=source, color=style.BLUE
        )
        own = plot.scatter("original", "y", source=source, color=style.ORANGE, size=8)
        style.add_legend(plot, {"Now": [bars], "Study": [own]}, below=True)
        fields = {"Input": "@name", "Now": "@resolution{0.0%}", "Study": "@original{0.0%}"}
        style.add_hover(plot, [bars], fields)
        style.keep_on_top(plot)

    @staticmethod
    def _data(table: pd.DataFrame) -> dict[str, Any]:
        columns = {str(name): table[name].to_numpy() for name in table}
        return columns | {"name": list(table.index), "y": np.arange(len(table))}

    def fits(self, table: pd.DataFrame) -> bool:
        """Return whether ``update`` can show these numbers."""
        return list(table.index) == list(self._source.data["name"])

    def update(self, table: pd.DataFrame) -> None:
        """Show new numbers for the same inputs."""
        style.renew(self._source, {str(name): table[name].to_numpy() for name in table})


def resolution_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``input_resolution``."""
    return ResolutionBars(table, **options).figure


def variance_plot(spread: pd.DataFrame, **options: Any) -> figure:
    """Draw the variances of ``input_spread`` (Figures 4.17 and 4.18)."""
    table = spread.pivot_table("variance", "input", "stage", sort=False)
    title, label = "Variance left in each input", "Share of the variance over the whole range"
    top = 0.05 + max([1.0, *spread["variance"]])
    plot = charts.dots_by_stage(table, title, label, y_range=(-0.03, top), **options)
    return plot if len(spread) else style.say_empty(plot, charts.NO_REGION)


def range_plot(spread: pd.DataFrame, **options: Any) -> figure:
    """Draw the ranges of ``input_spread`` (Figure 4.19)."""
    names, stages = list(spread["input"].unique()), list(spread["stage"].unique())
    title, label = "Plausible range of each input", "Position in the input's range"
    plot, items = charts.by_name(names, title, label, y_range=(-0.02, 1.02), **options), {}
    for k, (stage, colour) in enumerate(zip(stages, style.layered(len(stages)), strict=False)):
        own = spread[spread["stage"] == stage].astype({"lower": object, "upper": object})
        own = own.assign(x=np.arange(len(own)) + charts.dodge(k, len(stages)))
        source, width = ColumnDataSource(own.to_dict("list")), min(0.62 / len(stages), 0.13)
        items[stage] = [plot.vbar("x", width, "end", "start", source=source, color=colour)]
    fields = {"Input": "@input", "Stage": "@stage", "From": "@lower", "To": "@upper"}
    style.add_hover(plot, [marks[0] for marks in items.values()], fields)
    style.add_legend(plot, items)
    return plot if len(spread) else style.say_empty(plot, charts.NO_REGION)


def measures_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``resolution_measures``."""
    stages, title = list(table.index), "Variance resolution of the chosen inputs together"
    plot, items = charts.by_name(stages, title, "Resolution", y_range=(0, 1.03), **options), {}
    shapes = zip(table, style.DISTINCT, ("circle", "square", "triangle"), (12, 11, 8), strict=False)
    for measure, colour, marker, size in shapes:
        data = {"x": np.arange(len(stages)), "y": table[measure].to_numpy(float), "stage": stages}
        source = ColumnDataSource(data, name=measure)
        items[_MEASURES[measure]] = [
            plot.scatter("x", "y", source=source, color=colour, marker=marker, size=size),
            plot.line("x", "y", source=source, color=colour, line_width=2),
        ]
    fields = {"Stage": "@stage", "Resolution": "@y{0.0000}"}
    style.add_hover(plot, [marks[0] for marks in items.values()], fields)
    style.add_legend(plot, items)
    return plot if len(table) else style.say_empty(plot, charts.NO_REGION)


def pair_resolution_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``pair_resolution`` (Figure 4.20)."""
    return charts.heatmap(table, "Variance resolved for each pair", "Resolution", **options)


def correlation_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``pair_correlation`` (Figure 4.21)."""
    return charts.heatmap(table, "Inputs that trade off", "Squared correlation", **options)


def informs_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``informs`` (Figure 4.22)."""
    return charts.heatmap(table, "Which output informs which input", "Resolution", **options)


def _volumes(plot: figure, table: pd.DataFrame) -> tuple[ColumnDataSource, list[Any]]:
    """Draw volumes and their intervals against the index. A log axis has no place for zero."""
    data = {name: table[name].to_numpy() for name in table} | {"x": table.index.to_numpy()}
    for name in ("volume", "lower", "upper"):
        data[name] = np.where(table["volume"] > 0, table[name], np.nan)
    source = ColumnDataSource(data, name="volumes")
    marks = [
        plot.segment("x", "lower", "x", "upper", source=source, color=style.SKY, line_width=3),
        plot.line("x", "volume", source=source, color=style.BLUE, line_width=2),
    ]
    if not (table["volume"] > 0).any():
        style.say_empty(plot, "The region is empty throughout.")
    return source, marks


def progress_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``wave_progress`` (Table 4.6)."""
    defaults = {"y_axis_type": "log", "x_range": (0.6, len(table) + 0.4)}
    plot = style.new_figure("Volume and yield by wave", "Wave", "Share", **defaults | options)
    plot.xaxis.ticker = list(table.index[:: len(table) // 20 + 1])
    shares = table.assign(share=table["yield"].where(table["yield"] > 0))
    source, marks = _volumes(plot, shares)
    volume = plot.scatter("x", "volume", source=source, color=style.BLUE, size=9)
    found = plot.scatter(
        "x", "share", source=source, color=style.ORANGE, size=11, marker="triangle"
    )
    items = {"Box still plausible": [volume, *marks], "Runs that match, if any": [found]}
    style.add_legend(plot, items, below=True)
    fields = {"Wave": "@x", "Volume": "@volume", "Runs": "@runs", "Matching": "@matches"}
    style.add_hover(plot, [volume, found], fields)
    return plot


def sweep_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``volume_sweep``."""
    against = str(table.index.name)
    span = table.index.max() - table.index.min()
    defaults = {
        "y_axis_type": "log",
        "x_range": (table.index.min() - span / 30, table.index.max() + span / 30),
    }
    plot = style.new_figure(
        f"Volume against {against}", _SWEEPS[against], _VOLUME, **defaults | options
    )
    sound = table["volume"].where(table["enough points"])
    rough = table["volume"].where(~table["enough points"] & (table["volume"] > 0))
    source, marks = _volumes(plot, table.assign(sound=sound, rough=rough))
    dots = [
        plot.scatter("x", name, source=source, size=9, line_color=style.BLUE, fill_color=fill)
        for name, fill in (("sound", style.BLUE), ("rough", "white"))
    ]
    now = plot.vspan(table.index[table["now"]].to_numpy(), color=style.ORANGE, line_width=2)
    items = {"Volume": [dots[0], *marks], "From too few points": [dots[1]], "Now": [now]}
    style.add_legend(plot, items, below=True)
    fields = {against: "@x", "Volume": "@volume", "95% interval": "@lower to @upper"}
    style.add_hover(plot, dots, fields)
    return plot
