"""ipywidgets controls for a state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets
from IPython.display import display

from hmwidgets.errors import InputError, require_choice
from hmwidgets.widgets.bindings import Bindings, Describe, Sections, Spec
from hmwidgets.widgets.checked_state import CheckedState
from hmwidgets.widgets.specs import SECTIONS, confirmed, specs
from hmwidgets.widgets.state import State

_FORMATS = {"number": ".2f", "units": ".4g", "share": ".1%"}
_WIDGETS = {
    "slider": partial(ipywidgets.FloatSlider, readout=True),
    "choice": ipywidgets.Dropdown,
    "choices": partial(ipywidgets.SelectMultiple, rows=4),
    "text": partial(ipywidgets.Text, continuous_update=False, placeholder="name > 0.5"),
    "switch": ipywidgets.Checkbox,
}


class NotebookControls:
    """The controls that ``describe`` gives for a state, in ``sections``."""

    def __init__(self, state: CheckedState, describe: Describe, sections: Sections) -> None:
        self._widgets: dict[str, Any] = {}
        self._sections, self._buttons = sections, ipywidgets.VBox(layout={"flex": "none"})
        self._bindings = Bindings(state, describe, self._show)

    def __getitem__(self, name: str) -> Any:
        require_choice("The control", name, self._widgets)
        return self._widgets[name]

    def _make(self, name: str, spec: Spec) -> Any:
        style = {"description_width": "180px" if spec.kind == "slider" else "initial"}
        widget = _WIDGETS[spec.kind](description=spec.label, style=style)
        widget.layout.width = "48%" if spec.kind in ("slider", "choices") else "auto"
        widget.layout.min_width = "360px" if spec.kind == "slider" else None
        widget.add_class(f"hmw-{name}")
        return widget

    def _show(self, name: str, spec: Spec) -> None:
        if new := name not in self._widgets:
            self._widgets[name] = self._make(name, spec)
        widget = self._widgets[name]
        with widget.hold_sync():
            if spec.kind == "slider":
                low, high, widget.step = spec.span
                widget.max = max(high, widget.min)
                widget.min, widget.max, widget.readout_format = low, high, _FORMATS[spec.format]
            elif spec.kind.startswith("choice") and list(widget.options) != spec.options:
                widget.options = spec.options
            widget.value = spec.value
        widget.layout.display = None if spec.visible else "none"
        if new:
            widget.observe(lambda change: self._bindings.moved(name, change.new), "value")

    def _button(self, name: str, label: str, pressed: Callable[[], None]) -> None:
        button = ipywidgets.Button(description=label, layout={"width": "120px"})
        button.on_click(lambda _: pressed())
        self._widgets[name] = button
        self._buttons.children += (button,)

    def box(self) -> Any:
        """Return the controls as one widget, with a tab for each section."""
        rows = [
            ipywidgets.Box([self[name] for name in names], layout={"flex_flow": "row wrap"})
            for names in self._sections.values()
        ]
        tabs = ipywidgets.Tab(
            rows, titles=list(self._sections), layout={"flex": "1", "min_width": "0"}
        )
        return ipywidgets.HBox([tabs, self._buttons], layout={"align_items": "flex-end"})

    def _ipython_display_(self) -> None:
        display(self.box())


class Controls(NotebookControls):
    """Every control of a state. Show them all, or take one by name: ``controls["cutoff"]``."""

    def __init__(self, state: State) -> None:
        super().__init__(state, specs, SECTIONS)
        self.state = state
        self._button("reset", "Reset", state.reset)
        self._button("apply", "Apply to study", self._apply)
        state.on_change(self._enable_apply)
        self._enable_apply()

    def _enable_apply(self) -> None:
        self._widgets["apply"].disabled = not self.state.changed

    def _apply(self) -> None:
        if confirmed(self.state):
            try:
                self.state.apply()
            except InputError as error:
                self.state.tell(str(error))
