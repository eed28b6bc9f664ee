"""Plots and words that follow a state."""

from html import escape
from typing import Any

import panel as pn
import param
from bokeh.models import UIElement
from IPython.display import display
from panel.io.notebook import patch_inline_stylesheets

from hmwidgets.errors import InputError, require_choice
from hmwidgets.plots import style
from hmwidgets.plots.catalogue import PLOTS
from hmwidgets.plots.learning import ResolutionBars
from hmwidgets.plots.mosaic import Mosaic
from hmwidgets.study.tables import words
from hmwidgets.study.tables.split import share_meeting
from hmwidgets.widgets.state import State

_UPDATABLE: dict[str, Any] = {"pairs": Mosaic, "output pairs": Mosaic, "resolution": ResolutionBars}
_OF_CHOSEN_INPUTS = ("pairs", "resolution", "measures")
_TEXT = f"""
:host {{ font-family: {style.FONT}; color: {style.INK}; font-size: 13px; line-height: 1.4 }}
p {{ margin: 0 0 2px }}
.headline {{ font-size: 17px; font-weight: 600 }}
.muted {{ color: {style.MUTED} }}
.caution, .notice {{ border-left: 3px solid {style.ORANGE}; background: #fff6e3; padding: 1px 8px }}
.notice {{ border-color: {style.BLUE}; background: #e6f2f9 }}
"""


def paragraph(text: str, look: str = "") -> str:
    """Return HTML that shows ``text`` as typed."""
    return f'<p class="{look}">{escape(text)}</p>' if text else ""


def text_pane(html: str = "", **options: Any) -> pn.pane.HTML:
    """Return a pane for HTML in which users' text is already escaped."""
    options = {"sizing_mode": "stretch_width", "margin": (2, 10)} | options
    return pn.pane.HTML(html, disable_math=True, stylesheets=[_TEXT], **options)


def set_text(pane: pn.pane.HTML, html: str) -> None:
    """Change a pane's text alone. Setting its object would also restyle it and walk the page."""
    with param.discard_events(pane):
        pane.object = html
    for model, _ in pane._models.values():
        model.text = escape(html)
    pn.io.push_notebook(pane)


def load_scripts() -> None:
    """Put Panel's scripts in the notebook itself, so that it needs no network."""
    # The browser_info model would fetch its style sheets from the web. And unless told "cdn",
    # Panel looks for its server extension outside any URL prefix, and shows an error in red.
    pn.extension(inline=True, browser_info=False, notebook_resources="cdn")


def _inline_styles(layout: Any, root: Any) -> None:
    for model in root.select({"type": UIElement}):
        patch_inline_stylesheets(model)


def show_in_notebook(layout: Any) -> None:
    """Display a Panel layout, loading the scripts if this is the first."""
    if not pn.extension._loaded or not pn.config.inline:
        load_scripts()
    # On each update, Panel's theme would point the style sheets back at the web.
    if _inline_styles not in layout._hooks:
        layout._hooks.append(_inline_styles)
    display(layout)


class LiveSummary:
    """The region's size in words, with any reason to doubt the picture."""

    def __init__(self, state: State, *, follow: bool = True) -> None:
        self.state = state
        self.layout = text_pane(css_classes=["hmw-summary"], min_height=64, margin=(6, 10, 0, 10))
        self.refresh()
        if follow:
            state.on_change(self.refresh)

    def refresh(self) -> None:
        """Describe the state as it is now."""
        state, view = self.state, self.state.view
        support = words.support(view) if len(view.rows) else ""
        if state.condition and len(view.rows):
            support += f" {share_meeting(view, state.condition):.1%} of it is selected."
        parts = {
            "notice": state.notice,
            "caution": " ".join(words.cautions(view)),
            "muted": support,
        }
        spans = [
            f'<span class="{look}">{escape(text)}</span>' for look, text in parts.items() if text
        ]
        headline = paragraph(words.headline(view), "headline")
        set_text(self.layout, f"{headline}<p>{' '.join(spans)}</p>")

    def _ipython_display_(self) -> None:
        show_in_notebook(self.layout)


class LivePlot:
    """One of the catalogue's plots, redrawn as the state changes.

    ``fixed`` options of its table take the place of the state's. Dragging a box in a pairs plot
    sets the state's condition.
    """

    def __init__(
        self,
        state: State,
        name: str,
        *,
        height: int | None = 480,
        follow: bool = True,
        **fixed: Any,
    ) -> None:
        require_choice("The plot", name, PLOTS)
        self.state, self.name, self._fixed = state, name, fixed
        sizing = "stretch_width" if height else "stretch_both"
        self.layout = pn.Column(sizing_mode=sizing, height=height, min_width=0)
        self._drawn: Any = None
        self._drawn_for: tuple[Any, ...] = (None, None)
        self.refresh()
        if follow:
            state.on_change(self.refresh)

    def _options(self) -> dict[str, Any]:
        values = self.state.values
        # The state's outputs are those that count, and its inputs those that there is room for.
        del values["outputs"]
        if self.name not in _OF_CHOSEN_INPUTS:
            del values["inputs"]
        options = {name: values[name] for name in PLOTS[self.name].options if name in values}
        if self.name == "pairs" and len(self.state.view.rows) == 0:
            options["below"] = "minimum implausibility"
        elif self.name == "pairs" and options["condition"] and options["above"] == "points by wave":
            options["above"] = "split"
        return options | self._fixed

    def _draw(self, table: Any) -> Any:
        entry, size = PLOTS[self.name], {"sizing_mode": "stretch_both", "height": None}
        if self.name not in _UPDATABLE:
            return entry.draw(table, **entry.beside(self.state.view, table), **size)
        self._drawn = _UPDATABLE[self.name](table, width=None, **size)
        if isinstance(self._drawn, Mosaic):
            self._drawn.on_select(lambda condition: self.state.attempt(condition=condition))
        return self._drawn.figure

    def refresh(self) -> None:
        """Draw the state as it is now, in place where the plot allows."""
        view, options = self.state.view, self._options()
        if view is self._drawn_for[0] and options == self._drawn_for[1]:
            return
        self._drawn_for = view, options
        try:
            table = PLOTS[self.name].table(view, **options)
        except InputError as error:
            self._drawn, self.layout.objects = None, [text_pane(paragraph(str(error), "notice"))]
            return
        if self._drawn and self._drawn.fits(table):
            self._drawn.update(table)
            pn.io.push_notebook(self.layout)
        else:
            pane = pn.pane.Bokeh(self._draw(table), sizing_mode="stretch_both", margin=0)
            self.layout.objects = [pane]

    def _ipython_display_(self) -> None:
        show_in_notebook(self.layout)
