"""A pairs plot drawn as two images in one figure, which repaints far faster than a grid of them."""

from collections.abc import Callable
from math import gcd
from typing import Any

import numpy as np
from bokeh import models
from bokeh.events import SelectionGeometry
from bokeh.plotting import figure

from hmwidgets.arrays import Floats
from hmwidgets.plots import style
from hmwidgets.study.tables.axes import Axis
from hmwidgets.study.tables.pairs import BIN_STEP, Layer, Pairs

FILL = BIN_STEP / (BIN_STEP + 1)
"""Panel k runs from k to k + FILL. The first axis is the left column and the top row."""
_HOVER_STEP = 4
_PALETTES = {"depth": style.AMOUNT, "share": style.TWO_SIDED, "implausibility": style.DIVERGING}

# Names arrive as data and leave as text, so none can be taken for code or markup.
_DESCRIBE = """
const {names, values} = axes.data, n = names.length, {x, y} = special_vars
const column = Math.min(Math.floor(x), n - 1), up = Math.min(Math.floor(y), n - 1), row = n - 1 - up
const round = (v) => typeof v == "number" ? `${+v.toPrecision(4)}` : v
const step = (place) => Math.round(Math.min(place / fill, 1) * (values[0].length - 1))
const at = (k, place) => `${names[k]} = ${round(values[k][step(place)])}`
if (format == "x") return at(column, x - column)
if (format == "y") return row == column ? "" : at(row, y - up)
if (row == column) return "Histogram over the region"
const side = row > column ? 0 : 1, {image, scales} = layers[side].data
const size = Math.round(Math.sqrt(image[0].length)), pixel = (v) => Math.floor(v / n * size)
const found = image[0][pixel(y) * size + pixel(x)]
if (!Number.isFinite(found) || found < 0) return "No point here"
return classes[side][found] ?? `${titles[side]}: ${round(found * scales[0][row * n + column])}`
"""


def _image(layer: Layer, below: bool) -> dict[str, list[Any]]:
    """Lay out one triangle. Depths differ so much that each panel is divided by its deepest."""
    n, _, bins, _ = layer.values.shape
    i, j = np.tril_indices(n, -1) if below else np.triu_indices(n, 1)
    panels, scales = layer.values[i, j], np.ones((n, n))
    if layer.kind == "depth":
        scales[i, j] = np.nan_to_num(np.fmax.reduce(panels, axis=(1, 2)), nan=1.0)
    repeat = BIN_STEP // gcd(bins, BIN_STEP)
    panels = panels / scales[i, j, None, None]
    if repeat > 1:
        panels = panels.repeat(repeat, 1).repeat(repeat, 2)
    inner = bins * repeat
    outer = inner + inner // BIN_STEP
    image = np.full((n, outer, n, outer), np.nan, np.float32)
    image[n - 1 - i, :inner, j, :inner] = panels
    if layer.kind == "classes" and len(layer.classes) < 128:
        # A quarter of the bytes to send. Below the scale is as clear as NaN.
        image = np.nan_to_num(image, copy=False, nan=-1).astype(np.int8)
    return {"image": [image.reshape(n * outer, -1)], "scales": [scales.ravel().tolist()]}


def _histograms(pairs: Pairs) -> dict[str, Floats]:
    """Return each diagonal panel's histograms as one outline that steps along its floor."""
    n, bins = pairs.histograms.shape
    peak = np.maximum(pairs.histograms, pairs.original).max(axis=1, keepdims=True)
    floor, height = np.arange(n)[::-1, None], 0.95 * FILL / np.where(peak > 0, peak, 1)
    xs = np.arange(n)[:, None] + np.linspace(0, FILL, bins + 1).repeat(2)
    parts = {"x": xs} | {
        name: floor + np.pad((getattr(pairs, name) * height).repeat(2, axis=1), ((0, 0), (1, 1)))
        for name in ("histograms", "original", "chosen")
    }
    gap = np.full((n, 1), np.nan)
    return {name: np.hstack([part, gap]).ravel().astype(np.float32) for name, part in parts.items()}


def _mapper(layer: Layer) -> models.LinearColorMapper:
    if layer.kind == "classes":
        palette, low, high = style.layered(len(layer.classes)), -0.5, len(layer.classes) - 0.5
    else:
        palette, low, high = list(_PALETTES[layer.kind]), 0, 2 * layer.middle
    clear = dict.fromkeys(["nan_color", "low_color"], "#00000000")
    return models.LinearColorMapper(palette=palette, low=low, high=high, **clear)


def _key(layer: Layer, mapper: models.LinearColorMapper, where: str) -> models.ColorBar:
    relative = " (each peak is 1)" * (layer.kind == "depth")
    bar = style.colour_bar(mapper, f"{where}: {layer.title.lower()}{relative}")
    if layer.classes:
        style.label_ticks(bar, {k: style.short(name) for k, name in enumerate(layer.classes)})
    return bar


class Mosaic:
    """A pairs plot that can be given new numbers, for the same inputs and layers."""

    def __init__(self, pairs: Pairs, **options: Any) -> None:
        n, gap = len(pairs.axes), (1 - FILL) / 3
        self.pairs = pairs
        defaults: dict[str, Any] = {
            "height": 600,
            "width": 800,
            "sizing_mode": "fixed",
            "tools": "save",
        }
        ranges = {key: models.Range1d(-gap, n - 2 * gap) for key in ("x_range", "y_range")}
        self.figure = plot = style.new_figure(name="pairs", **defaults | ranges | options)
        plot.grid.visible = False
        x, y = (part.ravel() for part in np.indices((n, n)))
        backdrop = plot.quad(x, x + FILL, y + FILL, y, fill_color=style.PAPER, line_color=None)
        self._layers = [
            models.ColumnDataSource(_image(pairs.below, True), name="below", syncable=False),
            models.ColumnDataSource(_image(pairs.above, False), name="above", syncable=False),
        ]
        # A key that shared an image's mapper would be laid out again whenever the image changed.
        self._mappers = [(_mapper(layer), _mapper(layer)) for layer in (pairs.below, pairs.above)]
        images = [
            plot.image("image", 0, 0, n, n, source=source, color_mapper=mappers[0])
            for source, mappers in zip(self._layers, self._mappers, strict=True)
        ]
        if n > 1:
            plot.add_layout(_key(pairs.below, self._mappers[0][1], "Lower left"), "right")
            plot.add_layout(_key(pairs.above, self._mappers[1][1], "Upper right"), "right")
        self._diagonal = models.ColumnDataSource(
            _histograms(pairs), name="diagonal", syncable=False
        )
        self._axes = models.ColumnDataSource(name="axes", syncable=False)
        self._draw_diagonal()
        self._draw_boxes()
        self._name_axes()
        self._label_axes()
        self._add_hover(images[0])
        style.keep_on_top(plot)
        backdrop.level = "glyph"

    def _draw_diagonal(self) -> None:
        plot, source = self.figure, self._diagonal
        plot.patch("x", "histograms", source=source, fill_color="#8fc3e3", line_color=None)
        plot.patch("x", "chosen", source=source, fill_color=style.ORANGE, line_color=None)
        plot.line("x", "original", source=source, line_color=style.MUTED)

    def _draw_boxes(self) -> None:
        if self.pairs.boxes is not None:
            n, ends = len(self.pairs.axes), FILL * self.pairs.boxes
            i, j = np.nonzero(~np.eye(n, dtype=bool))
            (left, right), (bottom, top) = (j + ends[j].T), (n - 1 - i + ends[i].T)
            self.figure.quad(left, right, top, bottom, fill_color=None, line_color=style.INK)

    def _name_axes(self) -> None:
        n, plot = len(self.pairs.axes), self.figure
        self._numbers = plot.xaxis[0], plot.yaxis[0]
        names = [style.short(axis.name, 16) for axis in self.pairs.axes]
        for side, order in (("below", names), ("left", names[::-1])):
            axis = models.LinearAxis()
            style.style_axis(axis)
            style.label_ticks(axis, {k + FILL / 2: name for k, name in enumerate(order)})
            axis.update(major_tick_line_color=None, major_tick_out=0, major_label_standoff=3)
            axis.update(major_label_text_color=style.INK, major_label_text_font_size="12px")
            if side == "below" and n * max(map(len, names)) > 64:
                axis.major_label_orientation = 0.6
            plot.add_layout(axis, side)
        plot.axis.axis_line_color = None
        for axis in self._numbers:
            axis.major_label_text_font_size = "11px" if n <= 5 else "9px"
        if n > 4:
            self._numbers[0].major_label_orientation = "vertical"

    def _label_axes(self) -> None:
        axes = self.pairs.axes
        ticks = [axis.ticks(5 if len(axes) <= 2 else 3 if len(axes) <= 8 else 2) for axis in axes]
        for numbers, order in zip(self._numbers, (ticks, ticks[::-1]), strict=True):
            labels = {
                k + FILL * at: text for k, own in enumerate(order) for at, text in own.items()
            }
            style.label_ticks(numbers, labels)
        values = [axis.values[::_HOVER_STEP].tolist() for axis in axes]
        self._axes.data = {"names": [axis.name for axis in axes], "values": values}

    def _add_hover(self, renderer: Any) -> None:
        layers = self.pairs.below, self.pairs.above
        known = {"axes": self._axes, "layers": self._layers, "fill": FILL}
        known |= {"titles": [a.title for a in layers], "classes": [a.classes for a in layers]}
        # Not the image's own value: where that is NaN, Bokeh skips the formatter.
        tips = "<div>$x{x}</div><div>$x{y}</div><div><b>$x{value}</b></div>"
        formatters: Any = {"$x": models.CustomJSHover(args=known, code=_DESCRIBE)}
        self.figure.add_tools(
            models.HoverTool(
                renderers=[renderer], tooltips=tips, formatters=formatters, visible=False
            )
        )

    def fits(self, pairs: Pairs) -> bool:
        """Return whether ``update`` can show these numbers."""

        def outline(each: Pairs) -> list[Any]:
            layers = [(layer.title, layer.classes) for layer in (each.below, each.above)]
            return [[axis.name for axis in each.axes], layers]

        return pairs.boxes is None and outline(pairs) == outline(self.pairs)

    def update(self, pairs: Pairs) -> None:
        """Show new numbers."""
        before, self.pairs = self.pairs, pairs
        for k, layer in enumerate((pairs.below, pairs.above)):
            style.renew(self._layers[k], _image(layer, k == 0))
            for mapper in self._mappers[k] if layer.kind == "implausibility" else ():
                mapper.high = 2 * layer.middle
        style.renew(self._diagonal, _histograms(pairs))
        if pairs.axes != before.axes:
            self._label_axes()

    def on_select(self, choose: Callable[[str], object]) -> None:
        """Let a box be dragged in a panel, and call ``choose`` with the condition that it means."""

        def selected(event: Any) -> None:
            if event.final:
                box = event.geometry
                choose(box_condition(self.pairs.axes, *(box[k] for k in ("x0", "x1", "y0", "y1"))))

        # With no renderer of its own the tool would report nothing.
        anchor = self.figure.scatter([], [])
        tool = models.BoxSelectTool(renderers=[anchor], description="Select points")
        self.figure.add_tools(tool)
        self.figure.toolbar.active_drag = tool
        self.figure.on_event(SelectionGeometry, selected)


def _between(axis: Axis, start: float, end: float) -> str:
    lower, upper = (axis.at(float(np.clip(place / FILL, 0, 1))) for place in sorted((start, end)))
    if isinstance(lower, str) or isinstance(upper, str):
        return f"{axis.name} == {axis.at(float(np.clip((start + end) / 2 / FILL, 0, 1)))!r}"
    digits = (
        3 + int(np.log10(max(abs(lower), abs(upper)) / (upper - lower))) if upper > lower else 6
    )
    return f"{lower:.{digits}g} <= {axis.name} <= {upper:.{digits}g}"


def box_condition(axes: list[Axis], x0: float, x1: float, y0: float, y1: float) -> str:
    """Return the condition for a box on the mosaic, within the panel that holds its middle."""
    n = len(axes)
    column, up = (int(np.clip((a + b) / 2, 0, n - 1)) for a, b in ((x0, x1), (y0, y1)))
    parts = [_between(axes[column], x0 - column, x1 - column)]
    if column != n - 1 - up:
        parts.append(_between(axes[n - 1 - up], y0 - up, y1 - up))
    return " and ".join(parts)


def pairs_plot(pairs: Pairs, **options: Any) -> figure:
    """Draw each pair of inputs or outputs, with histograms on the diagonal."""
    return Mosaic(pairs, **options).figure
