"""Figures of the design criterion: rankings, maps, and what more runs would gain."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.layouts import gridplot
from bokeh.models import ColumnDataSource, GridPlot, LinearColorMapper
from bokeh.models import NumeralTickFormatter as Numerals
from bokeh.plotting import figure

from hmwidgets.errors import require_choice
from hmwidgets.plots import style

_SHARE = "share of the region misclassified"
_PERCENT = "0.[00]%"
_TERMS = {
    "psi": "\N{GREEK CAPITAL LETTER PSI}: misclassified",
    "psi1": "\N{GREEK CAPITAL LETTER PSI}1: kept",
    "psi2": "\N{GREEK CAPITAL LETTER PSI}2: kept and matching",
    "psi3": "\N{GREEK CAPITAL LETTER PSI}3: matching",
}


def _bars(title: str, labels: pd.Index, parts: dict[str, pd.Series], error: pd.Series) -> figure:
    """Stack the parts of each label's share, from the top down, with two standard errors."""
    plot = style.new_figure(title, _SHARE, height=120 + 34 * len(labels))
    rows, left, bars = np.linspace(len(labels) - 1, 0, len(labels)), np.zeros(len(labels)), {}
    for (name, part), colour in zip(parts.items(), (style.BLUE, style.RED), strict=False):
        share = part.to_numpy()
        source = ColumnDataSource({"y": rows, "left": left, "right": left + share, "share": share})
        bars[name] = [plot.hbar("y", 0.65, "right", "left", source=source, color=colour)]
        style.add_hover(plot, bars[name], {name: "@share{0.000%}"})
        left = left + share
    reach = 2 * error.to_numpy()
    plot.segment(left - reach, rows, left + reach, rows, color=style.INK)
    style.name_ticks(plot.yaxis[0], [str(label) for label in labels[::-1]])
    plot.x_range.update(start=0)
    plot.xaxis.formatter, plot.ygrid.visible = Numerals(format=_PERCENT), False
    if len(parts) > 1:
        style.add_legend(plot, dict(bars))
    return plot


def design_ranking(ranking: pd.DataFrame) -> figure:
    """Draw ``study.rank_designs``: each design's Psi, as its two kinds of mistake."""
    parts = {
        "kept, but no match": ranking["psi1"] - ranking["psi2"],
        "a match, but ruled out": ranking["psi3"] - ranking["psi2"],
    }
    return _bars("Designs, best first", ranking.index, parts, ranking["psi_se"])


def budget_splits(splits: pd.DataFrame) -> figure:
    """Draw the ``splits`` of ``study.plan_runs``."""
    parts = {"misclassified": splits["misclassified"]}
    return _bars("Ways to divide the runs between waves", splits.index, parts, splits["se"])


def wave_size_curve(curve: pd.DataFrame) -> figure:
    """Draw the ``curve`` of ``study.plan_runs``: Psi against the runs in the next wave."""
    plot, lines = style.new_figure("What one more wave would leave", "runs", _SHARE), {}
    for method, colour in zip(curve.columns, style.DISTINCT, strict=False):
        source = ColumnDataSource({"runs": curve.index, "psi": curve[method].to_numpy()})
        line = plot.line("runs", "psi", source=source, color=colour, line_width=2)
        lines[str(method)] = [line, plot.scatter("runs", "psi", source=source, color=colour)]
    dots = [both[1] for both in lines.values()]
    style.add_hover(plot, dots, {"runs": "@runs", "misclassified": "@psi{0.000%}"})
    style.add_legend(plot, dict(lines))
    plot.y_range.update(start=0)
    plot.yaxis.formatter = Numerals(format=_PERCENT)
    return plot


def design_maps(
    chances: pd.DataFrame, x: str, y: str, design: pd.DataFrame | None = None
) -> GridPlot:
    """Draw ``study.design_map`` over two inputs: Psi and its three terms, with the runs in red."""
    for name in (x, y):
        require_choice("The input", name, [c for c in chances.columns if c not in _TERMS])
    panels: list[Any] = []
    labels = {axis: pd.unique(chances[name]) for axis, name in (("x_range", x), ("y_range", y))}
    ranges = {axis: sorted(own) for axis, own in labels.items() if isinstance(own[0], str)}
    for column, title in _TERMS.items():
        points = chances.sort_values(column)
        highest = float(points[column].max()) if column == "psi" else 1.0
        colours = LinearColorMapper(palette=style.AMOUNT, low=0, high=highest or 1.0)
        plot = style.new_figure(title, x, y, height=320, **ranges)
        data = {"x": points[x].tolist(), "y": points[y].tolist(), "p": points[column].to_numpy()}
        fill: Any = {"field": "p", "transform": colours}
        dots = plot.scatter("x", "y", source=data, size=4, fill_color=fill, line_color=None)
        style.add_hover(plot, [dots], {"chance": "@p{0.0%}"})
        if design is not None:
            runs = design[x].tolist(), design[y].tolist()
            plot.scatter(*runs, size=9, color=style.RED, line_color="white")
        plot.add_layout(style.colour_bar(colours, "chance"), "right")
        panels.append(plot)
    return gridplot(panels, ncols=2, sizing_mode="stretch_width", merge_tools=False)
