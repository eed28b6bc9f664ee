"""Kinds of chart that several plots are made of."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import ColumnDataSource, LinearColorMapper
from bokeh.plotting import figure

from hmwidgets.plots import style

NO_REGION = "No plausible point is left, so there is nothing to measure."


def by_name(names: list[str], title: str, y_label: str, **options: Any) -> figure:
    """Return a figure with names along the bottom, at 0, 1, 2, ..."""
    plot = style.new_figure(title, "", y_label, **{"x_range": (-0.6, len(names) - 0.4)} | options)
    style.name_ticks(plot.xaxis[0], names, slanted=True)
    return plot


def dodge(k: int, count: int) -> float:
    """Return how far to move the k-th of ``count`` marks that share a name."""
    return (k - (count - 1) / 2) * min(0.7 / count, 0.16)


def dots_by_stage(table: pd.DataFrame, title: str, y_label: str, **options: Any) -> figure:
    """Draw a table with a row per name and a column per stage. The last stage stands out."""
    names, count = list(table.index), len(table.columns)
    plot, items = by_name(names, title, y_label, **options), {}
    for k, (stage, colour) in enumerate(zip(table, style.layered(count), strict=False)):
        data = {"x": np.arange(len(names)) + dodge(k, count), "y": table[stage].to_numpy(float)}
        source = ColumnDataSource(data | {"name": names, "stage": [stage] * len(names)}, name=stage)
        size = 9 if k == count - 1 or len(names) * count < 80 else 6
        items[stage] = [plot.scatter("x", "y", source=source, size=size, color=colour)]
    fields = {"Name": "@name", "Stage": "@stage", "Value": "@y"}
    style.add_hover(plot, [marks[0] for marks in items.values()], fields)
    style.add_legend(plot, items)
    return plot


def heatmap(table: pd.DataFrame, title: str, meaning: str, **options: Any) -> figure:
    """Draw a table of shares, with its first row on top."""
    rows, columns = list(table.index), list(table.columns)
    values = table.to_numpy(float)
    defaults = {"y_range": (len(rows) - 0.5, -0.5), "x_range": (-0.5, len(columns) - 0.5)}
    plot = by_name(columns, title, "", **defaults | {"height": 560} | options)
    style.name_ticks(plot.yaxis[0], rows)
    plot.grid.visible = False
    if not np.isfinite(values).any():
        plot.scatter([], [])
        return style.say_empty(plot, NO_REGION)
    y, x = (part.ravel() for part in np.indices(values.shape))
    names = {"row": [rows[k] for k in y], "column": [columns[k] for k in x]}
    source = ColumnDataSource({"x": x, "y": y, "value": values.ravel()} | names, name="cells")
    high = max(float(np.nanmax(values)), 0.1)
    mapper = LinearColorMapper(palette=style.AMOUNT, low=0, high=high, nan_color=style.PAPER)
    colour = {"field": "value", "transform": mapper}
    cells = plot.rect("x", "y", 1, 1, source=source, fill_color=colour, line_color="white")
    plot.add_layout(style.colour_bar(mapper, meaning), "right")
    style.add_hover(plot, [cells], {"Row": "@row", "Column": "@column", meaning: "@value{0.000}"})
    return plot
