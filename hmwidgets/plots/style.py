"""The look that all figures share. Every palette can be told apart with any colour vision."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from bokeh import palettes
from bokeh.core.properties import validate
from bokeh.models import (
    ColorBar,
    ColumnDataSource,
    CustomJSTickFormatter,
    FixedTicker,
    HoverTool,
    Label,
    Legend,
    LogAxis,
    PlainText,
)
from bokeh.plotting import figure

INK, MUTED, FAINT, PAPER = "#1f2933", "#616e7c", "#dfe3e8", "#f5f7fa"
BLUE, ORANGE, GREEN = "#0072b2", "#e69f00", "#009e73"
RED, PURPLE, SKY = "#d55e00", "#cc79a7", "#56b4e9"
DISTINCT = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK)
"""Okabe and Ito's colours, for things that have no order."""
AMOUNT = palettes.interp_palette(("#dcefc3", "#7fcdbb", "#2b9cc0", "#225ea8", "#081d58"), 64)
"""From little to much."""
DIVERGING = (
    *palettes.interp_palette(("#08306b", BLUE, "#8fc3e3"), 6),
    *palettes.interp_palette(("#f6b04e", "#fde3bb", "#f3efe8"), 6),
)
"""Blue below the middle, and from orange to almost nothing above it."""
TWO_SIDED = palettes.interp_palette((BLUE, "#d9d9d9", ORANGE), 11)
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_LONGEST_LABEL = 22
_NUMBER = re.compile(r"[\d.,e+-]+")
_LOG_LABEL = """const round = +tick.toPrecision(6)
return round < 1e-3 || round >= 1e5 ? round.toExponential() : `${round}`"""


def ordered(count: int) -> list[str]:
    """Return colours for stages such as waves: pale for the first, and dark for the last."""
    ramp = palettes.interp_palette(("#cbd2d9", "#8fc3e3", BLUE, "#0b2a4d"), 256)
    return [ramp[round(k)] for k in np.linspace(255, 0, count)[::-1]]


def layered(count: int) -> list[str]:
    """Return colours for stages of which the last, such as the matching runs, must stand out."""
    return [*ordered(max(count, 3))[: count - 1], ORANGE]


def short(name: str, most: int = _LONGEST_LABEL) -> str:
    """Shorten a long name in the middle, since names often differ at their ends."""
    half = (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"


def new_figure(title: str = "", x_label: str = "", y_label: str = "", **options: Any) -> figure:
    """Return an empty figure in the house style. Its title and labels are never read as TeX."""
    defaults = {"height": 380, "sizing_mode": "stretch_width", "tools": "box_zoom,reset,save"}
    plot = figure(**defaults | options, title=" " if title else None)
    plot.toolbar.logo, plot.toolbar.autohide, plot.outline_line_color = None, True, None
    if plot.title:
        plot.title.update(
            text=PlainText(title), text_font=FONT, text_font_size="14px", text_color=INK
        )
    for axes, label in ((plot.xaxis, x_label), (plot.yaxis, y_label)):
        for axis in axes:
            axis.axis_label = PlainText(label) if label else None
            style_axis(axis)
    for axis in (*plot.xaxis, *plot.yaxis):
        if isinstance(axis, LogAxis):
            axis.formatter = CustomJSTickFormatter(code=_LOG_LABEL)
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = FAINT, 0.6
    return plot


def style_axis(axis: Any) -> None:
    """Put an axis in the house style."""
    axis.update(
        axis_label_text_font=FONT,
        axis_label_text_font_style="normal",
        axis_label_text_color=INK,
        major_label_text_font=FONT,
        major_label_text_color=MUTED,
        major_tick_line_color="#9aa5b1",
        major_tick_in=0,
        major_tick_out=4,
        minor_tick_line_color=None,
        axis_line_color=FAINT,
    )


def label_ticks(axis: Any, labels: dict[float, str]) -> None:
    """Put ticks at these positions and nowhere else, with their labels as typed."""
    # Bokeh walks the whole page for each new model, so make as few as can be.
    if not isinstance(axis.ticker, FixedTicker):
        axis.ticker = FixedTicker()
    axis.ticker.ticks = list(labels)
    axis.major_label_overrides = {
        at: label if _NUMBER.fullmatch(label) else PlainText(label) for at, label in labels.items()
    }


def name_ticks(axis: Any, names: Sequence[str], *, slanted: bool = False) -> None:
    """Label the positions 0, 1, 2, ... with names."""
    label_ticks(axis, {k: short(name) for k, name in enumerate(names)})
    axis.major_label_text_color = INK
    if slanted and sum(len(short(name)) + 2 for name in names) > 60:
        axis.major_label_orientation = 1.0


def add_hover(
    plot: figure, renderers: Sequence[Any], fields: dict[str, str], most: int | None = None
) -> None:
    """Show ``fields`` (label: "@column") under the pointer. No user's name may be a column."""
    tips = list(fields.items())
    plot.add_tools(HoverTool(renderers=list(renderers), tooltips=tips, limit=most, visible=False))


def add_legend(plot: figure, items: Mapping[str, Sequence[Any]], *, below: bool = False) -> None:
    """Add a legend beside or below the plot. A click on an entry hides it."""
    legend = Legend(
        items=[(short(label, 30), list(renderers)) for label, renderers in items.items()],
        location="top_left",
        click_policy="hide",
        orientation="horizontal" if below else "vertical",
        spacing=12 if below else 3,
        label_text_font=FONT,
        label_text_font_size="12px",
        label_text_color=INK,
        border_line_color=None,
        glyph_height=14,
        label_height=14,
        padding=2,
        margin=4,
    )
    plot.add_layout(legend, "below" if below else "right")


def colour_bar(mapper: Any, title: str) -> ColorBar:
    """Return the key to a colour scale."""
    return ColorBar(
        color_mapper=mapper,
        title=PlainText(title),
        title_text_font=FONT,
        title_text_font_style="normal",
        title_text_font_size="12px",
        title_text_color=INK,
        major_label_text_font=FONT,
        major_label_text_color=MUTED,
        major_tick_line_color=None,
        width=10,
        padding=6,
        title_standoff=6,
    )


def keep_on_top(plot: figure) -> None:
    """Move the marks to Bokeh's upper canvas, so that new data do not repaint the axes and keys."""
    for renderer in (*plot.renderers, *plot.legend):  # a legend repaints with its marks
        renderer.level = "overlay"


def renew(source: ColumnDataSource, data: dict[str, Any]) -> None:
    """Give a source new data, sending the browser only the columns that differ."""
    # Bokeh would check every number in Python, which takes longer than working them out.
    with validate(False):
        changed = {
            name: column
            for name, column in data.items()
            if not np.array_equal(column, source.data[name], equal_nan=True)
        }
        if changed:
            source.data.update(changed)


def say_empty(plot: figure, reason: str) -> figure:
    """Write on a plot why it has nothing to show."""
    style = {"text_font": FONT, "text_color": MUTED, "text_font_size": "14px"}
    plot.add_layout(Label(x=20, y=40, x_units="screen", y_units="screen", text=reason, **style))
    return plot
