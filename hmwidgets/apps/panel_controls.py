"""The state's controls as Panel widgets, which a served page can show without a kernel."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
from bokeh.models import CustomJSTickFormatter

from hmwidgets.errors import InputError
from hmwidgets.plots import style
from hmwidgets.study.survey import Survey
from hmwidgets.widgets.bindings import Bindings, Describe, Sections, Spec
from hmwidgets.widgets.checked_state import CheckedState
from hmwidgets.widgets.live import paragraph, text_pane
from hmwidgets.widgets.specs import SECTIONS, confirmed, specs
from hmwidgets.widgets.state import State

_FORMATS = {
    "number": "return tick.toFixed(2)",
    "units": "return `${+tick.toPrecision(4)}`",
    "share": "return `${(100 * tick).toFixed(1)}%`",
}
LOOK = f"""
:host {{ font-family: {style.FONT}; font-size: 12px; color: {style.INK} }}
option:checked {{ background: #cfe6f5 }}
"""


class QuickSlider(pn.widgets.FloatSlider):
    """Answers a lone move at once, where Panel would wait 50 ms, but skips a queue of moves."""

    _answered = 0.0

    def _process_events(self, events: dict[str, Any]) -> None:
        super()._process_events(events)
        self._answered = time.monotonic()

    @property
    def _debounce(self) -> int:  # type: ignore[override]
        # A move that is read straight after a redraw was queued, and more may be behind it.
        return 25 if time.monotonic() - self._answered < 0.02 else 0


_WIDGETS: dict[str, Callable[..., Any]] = {
    "slider": partial(QuickSlider, bar_color=style.SKY),
    "choice": pn.widgets.Select,
    "choices": pn.widgets.MultiSelect,
    "text": partial(pn.widgets.TextInput, placeholder="name > 0.5, or drag a box"),
    "switch": pn.widgets.Checkbox,
}


def _settings(spec: Spec) -> dict[str, Any]:
    settings = {"value": spec.value, "visible": spec.visible}
    if spec.kind == "slider":
        settings |= dict(zip(("start", "end", "step"), spec.span, strict=True))
    if spec.kind.startswith("choice"):
        settings["options"] = spec.options
    if spec.kind == "choices":
        settings["size"] = min(6, len(spec.options))
    return settings


class PanelControls:
    """Makes each control when it is first asked for."""

    def __init__(self, state: CheckedState, describe: Describe = specs) -> None:
        self._widgets: dict[str, Any] = {}
        self._bindings = Bindings(state, describe, self._show)

    def _show(self, name: str, spec: Spec) -> None:
        if name in self._widgets:
            self._widgets[name].param.update(**_settings(spec))

    def make(self, name: str, **layout: Any) -> Any:
        """Return a new widget for one control, in the place of any earlier one."""
        spec = self._bindings.shown[name]
        if spec.kind == "slider":
            layout["format"] = CustomJSTickFormatter(code=_FORMATS[spec.format])
        widget = _WIDGETS[spec.kind](
            label=spec.label,
            css_classes=[f"hmw-{name}"],
            stylesheets=[LOOK],
            **_settings(spec) | layout,
        )
        widget.param.watch(lambda event: self._bindings.moved(name, event.new), "value")
        self._widgets[name] = widget
        return widget

    def under_headings(self, sections: Sections) -> list[Any]:
        """Return each section's title, followed by its controls."""
        parts, heading = [], {"font-weight": "600", "color": style.BLUE}
        for title, names in sections.items():
            parts.append(text_pane(paragraph(title), styles=heading, margin=(8, 12, 0, 12)))
            parts += [self.make(n, sizing_mode="stretch_width", margin=(2, 14)) for n in names]
        return parts


def _buttons(state: State, applied: Callable[[Survey], None] | None) -> pn.Row:
    look = {"sizing_mode": "stretch_width", "stylesheets": [LOOK]}
    reset = pn.widgets.Button(label="Reset", on_click=lambda _: state.reset(), **look)
    if applied is None:
        return pn.Row(reset)

    async def apply(_: Any) -> None:
        if confirmed(state):
            try:
                # In a thread, so that other visitors are served meanwhile.
                survey = await asyncio.to_thread(state.record)
            except InputError as error:
                state.tell(str(error))
            else:
                applied(survey)
                state.adopt(survey)

    button = pn.widgets.Button(label="Apply to study", on_click=apply, disabled=True, **look)
    state.on_change(lambda: button.param.update(disabled=not state.changed))
    return pn.Row(reset, button, sizing_mode="stretch_width")


def sidebar(state: State, applied: Callable[[Survey], None] | None) -> pn.Column:
    """Return all the judgements' controls. With no ``applied`` there is no apply button."""
    parts = PanelControls(state).under_headings(SECTIONS)
    return pn.Column(
        text_pane(paragraph(state.survey.study.path.name, "headline"), margin=(10, 12, 0, 12)),
        _buttons(state, applied),
        pn.Column(*parts, sizing_mode="stretch_both", scroll="y-auto", min_height=0),
        width=264,
        sizing_mode="stretch_height",
        styles={"background": style.PAPER, "border-right": f"1px solid {style.FAINT}"},
    )
