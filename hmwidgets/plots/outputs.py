"""Figures of outputs and emulators. Each takes tables of study.tables.outputs."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import BoxAnnotation, ColumnDataSource, NumeralTickFormatter, Slope
from bokeh.plotting import figure

from hmwidgets.arrays import Floats
from hmwidgets.plots import charts, style
from hmwidgets.study.tables.outputs import SELECTED
from hmwidgets.study.tables.split import GROUPS

_NEAR = 3.0
_FARTHEST = 1000.0
_TICKS = (1, 3, 10, 30, 100, 300, 1000)
_BAR_COLOURS = (style.INK, style.PURPLE, style.GREEN, style.MUTED)


def _squeezed(sds: Any) -> Floats:
    """A scale that is linear near a target and logarithmic far from it."""
    return np.asarray(np.arcsinh(np.clip(sds, -_FARTHEST, _FARTHEST) / _NEAR))


def _height(values: Any, bars: pd.DataFrame) -> Floats:
    return _squeezed(
        (np.asarray(values, float) - bars["value"].to_numpy()) / bars["unit"].to_numpy()
    )


def _target_figure(bars: pd.DataFrame, title: str, heights: Floats, **options: Any) -> figure:
    """Return a figure on which outputs of any units can stand side by side."""
    ends = _height(bars[["lower", "upper"]].replace([np.inf, -np.inf], np.nan).T, bars)
    known = np.nan_to_num(np.concatenate([np.ravel(heights), ends.ravel(), [-1, 1]]))
    y_range = (known.min() - 0.15, known.max() + 0.15)
    label = "Distance from the observation, in its sds"
    plot = charts.by_name(list(bars.index), title, label, y_range=y_range, **options)
    ticks = [sign * tick for tick in (0, *_TICKS) for sign in (-1, 1)]
    style.label_ticks(plot.yaxis[0], {float(_squeezed(tick)): f"{tick:d}" for tick in ticks})
    plot.ygrid.ticker = plot.yaxis[0].ticker
    return plot


def _draw_targets(plot: figure, bars: pd.DataFrame) -> dict[str, list[Any]]:
    bottom, top = _height(bars[["lower", "upper"]].T, bars)
    table = bars.reset_index().assign(x=np.arange(len(bars)), bottom=bottom, top=top)
    for end in ("lower", "upper"):
        table[end] = [f"{value:.5g}" if np.isfinite(value) else "no limit" for value in table[end]]
    labels = ("Target " + table["dataset"]).str.strip().where(table["counts"], "Not counted")
    items, width = {}, min(0.5, 0.03 * len(bars) + 0.05)
    for k, (label, own) in enumerate(table.groupby(labels, sort=False)):
        colour = _BAR_COLOURS[k % len(_BAR_COLOURS)] if own["counts"].all() else "#9aa5b1"
        source = ColumnDataSource(own.to_dict("list"), name="targets")
        look = {"fill_color": "white", "fill_alpha": 0.15, "line_color": colour, "line_width": 1.6}
        items[str(label)] = [plot.vbar("x", width, "top", "bottom", source=source, **look)]
    fields = {"Target": "@output", "Observed": "@value", "From": "@lower", "To": "@upper"}
    style.add_hover(plot, [marks[0] for marks in items.values()], fields)
    return items


def runs_plot(runs: pd.DataFrame, bars: pd.DataFrame, **options: Any) -> figure:
    """Draw ``run_outputs`` as lines through ``target_bars`` (Figures 4.3, 4.5 and 4.6)."""
    heights, names = _height(runs, bars), list(bars.index)
    plot = _target_figure(bars, "Runs against their targets", heights, **options)
    classes = [str(name) for name in pd.CategoricalIndex(runs.index).categories]
    colours = [*style.layered(len(classes) - (SELECTED in classes)), style.RED]
    items, dots = {}, []
    for label, colour in zip(classes, colours, strict=False):
        if (own := np.asarray(runs.index == label)).any():
            x = np.tile(np.arange(len(names), dtype=float), (own.sum(), 1))
            data = {"x": x.ravel(), "y": heights[own].ravel(), "run": runs[own].to_numpy().ravel()}
            lines = plot.multi_line(list(x), list(heights[own]), color=colour, alpha=0.55)
            source, few = ColumnDataSource(data, name=label), len(names) <= 8
            dots.append(
                plot.scatter("x", "y", source=source, color=colour, size=4, alpha=0.7 * few)
            )
            items[label] = [lines, dots[-1]]
    style.add_hover(plot, dots, {"Run": "@run"}, most=1)
    style.add_legend(plot, items | _draw_targets(plot, bars))
    return plot


def split_plot(quantiles: pd.DataFrame, bars: pd.DataFrame, **options: Any) -> figure:
    """Draw ``split_outputs`` as boxes, with whiskers that hold 95% (Figure 4.23)."""
    levels = list(quantiles.columns[2:])
    heights = _height(quantiles[levels].T, bars.loc[quantiles["output"]])
    plot = _target_figure(bars, "Outputs on each side of the condition", heights, **options)
    table = quantiles.assign(
        **{f"at_{level}": row for level, row in zip(levels, heights, strict=True)}
    )
    items, width = _draw_targets(plot, bars), min(0.2, 0.012 * len(bars) + 0.02)
    for side, group, colour in zip((-0.6, 0.6), GROUPS, (style.ORANGE, style.BLUE), strict=True):
        if len(own := table[table["group"] == group]):
            own = own.assign(x=np.arange(len(own)) + side * width)
            source = ColumnDataSource(own.to_dict("list"), name=group)
            items[group] = [
                plot.segment("x", "at_lowest", "x", "at_highest", source=source, color=colour),
                plot.vbar("x", width, "at_upper", "at_lower", source=source, color=colour),
                plot.scatter(
                    "x", "at_median", source=source, color=colour, line_color="white", size=7
                ),
            ]
            fields = {"Output": "@output", "Median": "@median", "95%": "@lowest to @highest"}
            style.add_hover(plot, items[group][1:2], fields)
    style.add_legend(plot, items)
    return plot if len(quantiles) else style.say_empty(plot, charts.NO_REGION)


def pass_plot(rates: pd.DataFrame, **options: Any) -> figure:
    """Draw ``pass_rates`` (Figure 4.7)."""
    title, label = "Runs that pass each target", "Share of the wave's runs"
    plot = charts.dots_by_stage(rates, title, label, y_range=(-0.03, 1.03), **options)
    plot.yaxis.formatter = NumeralTickFormatter(format="0%")
    return plot


def variance_ratio_plot(ratios: pd.DataFrame, **options: Any) -> figure:
    """Draw ``variance_ratios`` (Figure 4.8). Below the line, more runs would change little."""
    title, label = "Emulator variance against error variance", "Emulator variance / error variance"
    plot = charts.dots_by_stage(ratios, title, label, y_axis_type="log", **options)
    plot.line([-1, len(ratios)], [1, 1], color=style.INK, line_dash="dashed")
    if ratios.isna().all(axis=None):
        style.say_empty(plot, "This needs a region that is not empty, and targets with an error.")
    return plot


def held_out_plot(table: pd.DataFrame, **options: Any) -> figure:
    """Draw ``held_out`` (Figure 4.4)."""
    name = str(table.columns.name)
    title = f"Predictions of {style.short(name, 40)} for runs held out"
    plot = style.new_figure(title, f"Simulated {name}", f"Predicted {name}", **options)
    inside = table["run"].between(table["lower"], table["upper"])
    plot.add_layout(Slope(gradient=1, y_intercept=0, line_color=style.MUTED, line_dash="dashed"))
    items = {}
    for label, own, colour, marker in (
        ("Inside its 99% interval", table[inside], style.BLUE, "circle"),
        ("Outside it", table[~inside], style.RED, "triangle"),
    ):
        source = ColumnDataSource(own.to_dict("list"), name=label)
        items[f"{label}: {len(own)}"] = [
            plot.scatter("run", "predicted", source=source, color=colour, marker=marker, size=6),
            plot.segment("run", "lower", "run", "upper", source=source, color=colour, alpha=0.3),
        ]
    # One wild interval must not flatten the rest.
    plot.y_range.renderers = dots = [marks[0] for marks in items.values()]
    fields = {"Simulated": "@run", "Predicted": "@predicted", "Interval": "@lower to @upper"}
    style.add_hover(plot, dots, fields, most=3)
    style.add_legend(plot, items, below=True)
    return plot


def errors_plot(errors: pd.DataFrame, **options: Any) -> figure:
    """Draw ``standardised_errors``. About 1 in 75 should lie beyond 3."""
    names, sizes = list(errors.columns), errors.to_numpy().clip(-8, 8)
    title, label = "Errors on runs held out", "Error in emulator sds, shown up to 8"
    plot = charts.by_name(names, title, label, y_range=(-8.3, 8.3), **options)
    plot.add_layout(BoxAnnotation(bottom=-3, top=3, fill_color=style.SKY, fill_alpha=0.12))
    x, items = np.arange(len(names)) + np.linspace(-0.3, 0.3, len(sizes) + 2)[1:-1, None], {}
    usual = (np.abs(sizes) <= 3) & (np.arange(len(sizes)) % (sizes.size // 6000 + 1) == 0)[:, None]
    for text, own, colour in (
        ("Within 3", usual, style.BLUE),
        ("Beyond 3", abs(sizes) > 3, style.RED),
    ):
        data = {"x": x[own], "y": sizes[own], "error": errors.to_numpy()[own]}
        source = ColumnDataSource(data, name=text)
        items[text] = [plot.scatter("x", "y", source=source, color=colour, size=4, alpha=0.55)]
    style.add_hover(plot, [marks[0] for marks in items.values()], {"Error": "@error"}, most=1)
    style.add_legend(plot, items, below=True)
    return plot


def slice_plot(
    table: pd.DataFrame, bars: pd.DataFrame | None = None, *, log: bool = False, **options: Any
) -> figure:
    """Draw ``emulator_slice``, with the output's target if ``bars`` has it."""
    along, name = str(table.index.name), str(table.columns.name)
    title = f"Slice through the emulator of {style.short(name, 40)}"
    numeric = pd.api.types.is_numeric_dtype(table.index)
    x, labels = (table.index.to_numpy(), []) if numeric else pd.factorize(table.index)
    plot = style.new_figure(title, along, name, x_axis_type="log" if log else "linear", **options)
    if not numeric:
        style.name_ticks(plot.xaxis[0], [str(label) for label in labels])
    data = {column: table[column].to_numpy() for column in ("median", "lower", "upper")}
    trained = table["median"].where(table["trained here"]).to_numpy()
    source = ColumnDataSource(data | {"x": x, "trained": trained}, name="slice")
    band = plot.varea("x", "lower", "upper", source=source, color=style.SKY, alpha=0.35)
    whole = plot.line("x", "median", source=source, color=style.BLUE, line_dash="dotted")
    line = plot.line("x", "trained", source=source, color=style.BLUE, line_width=3)
    items = {"Median": [line], "Outside its training region": [whole], "99% interval": [band]}
    if bars is not None and name in bars.index:
        ends = bars.loc[[name], ["lower", "upper"]].to_numpy()[0]
        ends = ends[np.isfinite(ends)]
        xs, ys = [[x.min(), x.max()]] * len(ends), [[end, end] for end in ends]
        items["Target"] = [plot.multi_line(xs, ys, color=style.ORANGE, line_width=2)]
    plot.x_range.range_padding = 0
    fields = {"Input": "@x", "Median": "@median", "Interval": "@lower to @upper"}
    style.add_hover(plot, [whole], fields)
    style.add_legend(plot, items, below=True)
    return plot
