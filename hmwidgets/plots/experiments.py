"""Figures of candidate experiments. Each takes a table that ``Experiments`` returns."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.core.properties import value
from bokeh.layouts import row
from bokeh.models import ColumnDataSource, Range1d
from bokeh.plotting import figure

from hmwidgets.plots import charts, style

_QUANTILES = {"p05": 0.05, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p95": 0.95}
_UTILITY = "Expected utility"
_OTHERS = "#9aa5b1"
_TEXT: dict[str, Any] = {
    "text_font": value(style.FONT),
    "text_font_size": "12px",
    "text_color": style.INK,
}


def _ends(low: float, high: float) -> tuple[float, float]:
    """Return a range that holds 0 and both values, in round steps so that it seldom moves."""
    step = 10 ** np.floor(np.log10(max(high, -low, 1e-9) / 1.01)) / 2 * 1.01
    return min(0.0, np.floor(low / step + 0.1) * step), max(np.ceil(high / step), 1) * step


class RankingPlot:
    """The best candidates as bars, beside their spread over observations (Figures 6.2 and 6.5).

    ``ranking`` holds the rows to show, and ``distribution`` a column for each.
    """

    def __init__(self, ranking: pd.DataFrame, distribution: pd.DataFrame) -> None:
        self._source = source = ColumnDataSource(name="ranking", syncable=False)
        self._rows, self._x = Range1d(), (Range1d(), Range1d())
        self.update(ranking, distribution)
        shared: dict[str, Any] = {"y_range": self._rows, "tools": "save", "min_width": 280}
        shared["height"] = 80 + 20 * max(len(ranking), 8)
        bars, boxes = (
            style.new_figure(title, x_range=x, **shared)
            for title, x in zip((_UTILITY, "Over possible observations"), self._x, strict=True)
        )
        for plot in (bars, boxes):
            plot.yaxis.visible = plot.ygrid.visible = False
        bars.min_border_left = 180
        # Names are glyphs and not ticks, so a new order needs no new layout.
        place: dict[str, Any] = {"text_align": "right", "text_baseline": "middle", "x_offset": -6}
        bars.text("start", "y", "label", source=source, level="overlay", **_TEXT | place)
        means = bars.hbar("y", 0.7, "utility", source=source, color="colour")
        bars.segment("low", "y", "high", "y", source=source, color=style.INK, line_width=2)
        boxes.segment("p05", "y", "p95", "y", source=source, color=style.MUTED)
        middle = boxes.hbar("y", 0.6, "p75", "p25", source=source, color="colour", fill_alpha=0.4)
        boxes.segment("p50", "above", "p50", "below", source=source, color=style.INK, line_width=2)
        mean = boxes.scatter(
            "utility", "y", source=source, color=style.INK, marker="diamond", size=8
        )
        name = {"Experiment": "@name", "Utility": "@utility{0.0000} ± @error{0.0000}"}
        style.add_hover(bars, [means], name | {"Rank": "@rank", "Cost": "@cost"})
        style.add_hover(boxes, [middle, mean], name | {"5% to 95%": "@p05 to @p95"}, most=1)
        self.figure = row(bars, boxes, sizing_mode="stretch_width")

    def update(self, ranking: pd.DataFrame, distribution: pd.DataFrame) -> None:
        """Show new numbers."""
        utility, error = ranking["utility"].to_numpy(), ranking["standard_error"].to_numpy()
        draws = distribution[ranking.index].to_numpy()
        data = dict(
            zip(_QUANTILES, np.quantile(draws, [*_QUANTILES.values()], axis=0), strict=True)
        )
        data |= {"utility": utility, "error": error}
        data |= {"low": utility - 2 * error, "high": utility + 2 * error}
        bars = _ends(utility.min(), np.nanmax([utility, data["high"]]))
        boxes = _ends(data["p05"].min(), max(data["p95"].max(), utility.max()))
        for axis, (start, end) in zip(self._x, (bars, boxes), strict=True):
            axis.update(start=start, end=end)
        self._rows.update(start=len(ranking) - 0.4, end=-0.6)
        names, ranks = [str(name) for name in ranking.index], ranking["rank"].to_numpy()
        tied = ranking["rank"].duplicated(keep=False)
        self._source.data = data | {
            "y": (y := np.arange(len(names))),
            "above": y - 0.3,
            "below": y + 0.3,
            "start": np.full(len(names), bars[0]),
            "name": names,
            "label": [
                f"{style.short(name, 20)} ({'=' * tie}{rank})"
                for name, tie, rank in zip(names, tied, ranks, strict=True)
            ],
            "rank": ranks,
            "cost": ranking["cost"].to_numpy(),
            "colour": [style.ORANGE if rank == 1 else style.BLUE for rank in ranks],
        }


def ranking_plot(ranking: pd.DataFrame, distribution: pd.DataFrame) -> Any:
    """Draw ``rank`` and ``distribution``."""
    return RankingPlot(ranking, distribution).figure


def _points(table: pd.DataFrame, name: str) -> ColumnDataSource:
    columns = {"cost": table["cost"].to_numpy(), "utility": table["utility"].to_numpy()}
    return ColumnDataSource(columns | {"name": [str(n) for n in table.index]}, name=name)


def cost_plot(ranking: pd.DataFrame, steps: pd.DataFrame, **options: Any) -> figure:
    """Draw utility against cost: each single experiment, and the ``steps`` of a choice."""
    plot = style.new_figure("Utility against cost", "Cost", _UTILITY, **options)
    singles, path = _points(ranking, "singles"), _points(steps, "steps")
    each = plot.scatter("cost", "utility", source=singles, size=7, color=style.BLUE, alpha=0.5)
    line = plot.line("cost", "utility", source=path, color=style.ORANGE, line_width=2)
    marks = plot.scatter("cost", "utility", source=path, size=10, color=style.ORANGE)
    if len(steps) <= 12:
        labels = [style.short(str(name)) for name in steps.index]
        place: dict[str, Any] = {
            "x_offset": 7,
            "y_offset": 7,
            "angle": -0.5,
            "text_baseline": "top",
        }
        plot.text(path.data["cost"], path.data["utility"], labels, **_TEXT | place)
    plot.x_range.update(start=0, range_padding=0.4)
    fields = {"Experiment": "@name", "Cost": "@cost", "Utility": "@utility{0.0000}"}
    style.add_hover(plot, [each, marks], fields, most=4)
    style.add_legend(plot, {"One experiment": [each], "The set, step by step": [line, marks]})
    return plot


def matrix_plot(table: pd.DataFrame, title: str, meaning: str, **options: Any) -> figure:
    """Draw ``pairs`` or ``resolution`` (Figures 6.3, 6.8, 6.10 and 6.18)."""
    options = {"height": 200 + 22 * len(table)} | options
    return charts.heatmap(table.rename(index=str, columns=str), title, meaning, **options)


def curves_plot(table: pd.DataFrame, title: str, x_label: str, **options: Any) -> figure:
    """Draw a row per experiment against the columns: repeats, dose or error (Figures 7.1-7.9).

    The experiments that come highest anywhere have colours, and the rest are grey.
    """
    table = table.sort_index(axis=1)
    x = table.columns.to_numpy(float)
    scale = "log" if x[0] > 0 and x[-1] >= 10 * x[0] else "linear"
    plot = style.new_figure(title, x_label, _UTILITY, **{"x_axis_type": scale} | options)
    if len(x) <= 12:
        style.label_ticks(plot.xaxis[0], {at: f"{at:.3g}" for at in x})
    # To be highest where every utility is next to nothing is no distinction.
    telling = table.loc[:, table.max() >= table.max(axis=None) / 10]
    highest = (telling == telling.max()).any(axis=1)
    table = table.iloc[np.lexsort([-table.mean(axis=1), ~highest])]
    colours = [*style.DISTINCT, *[_OTHERS] * len(table)]
    lines = {}
    for name, colour in list(zip(table.index, colours, strict=False))[: len(style.DISTINCT)]:
        data = {"x": x, "utility": table.loc[name].to_numpy(), "name": [str(name)] * len(x)}
        source = ColumnDataSource(data)
        lines[str(name)] = [
            plot.line("x", "utility", source=source, color=colour, line_width=2),
            plot.scatter("x", "utility", source=source, color=colour, size=6),
        ]
    rest = list(table.to_numpy()[len(lines) :])
    plot.multi_line([x] * len(rest), rest, color=_OTHERS, alpha=0.35, level="underlay")
    fields = {"Experiment": "@name", "At": "@x", "Utility": "@utility{0.0000}"}
    style.add_hover(plot, [marks for _, marks in lines.values()], fields, most=4)
    style.add_legend(plot, lines)
    return plot


def _cells(values: pd.Series) -> tuple[str, Any, Any]:
    """Return the scale on which a grid is even, and each cell's two edges."""
    grid = np.unique(values)
    if np.allclose(np.diff(grid), grid[1] - grid[0], atol=0):
        return "linear", values - (grid[1] - grid[0]) / 2, values + (grid[1] - grid[0]) / 2
    return "log", values / np.sqrt(grid[1] / grid[0]), values * np.sqrt(grid[1] / grid[0])


def _differences(designs: list[str]) -> dict[str, str]:
    """Label sets by the experiments that they do not all share, which is shorter."""
    members = {design: design.split(" + ") for design in designs}
    shared = set.intersection(*map(set, members.values())) if len(designs) > 1 else set()
    start = ["\N{HORIZONTAL ELLIPSIS}"] * bool(shared)
    return {
        design: " + ".join(start + [name for name in names if name not in shared])
        for design, names in members.items()
    }


def choice_map(grid: pd.DataFrame, x_label: str = "", y_label: str = "", **options: Any) -> figure:
    """Draw ``Robustness.best_over`` for two ranges (Figure 7.11)."""
    x, y = grid.iloc[:, 0], grid.iloc[:, 1]
    (x_scale, left, right), (y_scale, bottom, top) = _cells(x), _cells(y)
    frame = {"x_axis_type": x_scale, "x_range": (left.min(), right.max())}
    frame |= {"y_axis_type": y_scale, "y_range": (bottom.min(), top.max())}
    plot = style.new_figure(
        "The best choice", x_label or x.name, y_label or y.name, **frame | options
    )
    for axis, values, scale in ((plot.xaxis[0], x, x_scale), (plot.yaxis[0], y, y_scale)):
        ticks = (np.geomspace if scale == "log" else np.linspace)(values.min(), values.max(), 5)
        style.label_ticks(axis, {at: f"{at:.3g}" for at in ticks})
    edges = {"left": left, "right": right, "bottom": bottom, "top": top, "x": x, "y": y}
    cells, areas = grid[["best", "utility", "loss"]].assign(**edges), {}
    colours = [*style.DISTINCT, *[_OTHERS] * grid["best"].nunique()]
    for best, colour in zip(grid["best"].value_counts().index, colours, strict=False):
        source = ColumnDataSource(cells[cells["best"] == best].to_dict("list"))
        areas[best] = [plot.quad(source=source, color=colour)]
    fields = {"Best": "@best", "Across": "@x", "Up": "@y", "Utility": "@utility{0.0000}"}
    fields |= {"The central choice loses": "@loss{0.0000}"}
    style.add_hover(plot, [area for (area,) in areas.values()], fields, most=1)
    labels = _differences(list(areas)[: len(style.DISTINCT)])
    style.add_legend(plot, {best: areas[best] for best in labels}, below=True)
    legend: Any = plot.legend[0]
    legend.update(orientation="vertical", spacing=2)
    for item, label in zip(legend.items, labels.values(), strict=True):
        item.label = value(style.short(label, 110))
    if plot.height:
        plot.height += 17 * len(labels)
    if len(areas) > len(labels):
        legend.title = "Grey: rarer choices"
    return plot
