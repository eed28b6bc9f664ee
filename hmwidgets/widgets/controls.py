"""ipywidgets controls for a state."""

from functools import partial
from typing import Any

import ipywidgets
from IPython.display import display

from hmwidgets.errors import InputError, require_choice
from hmwidgets.widgets.specs import SECTIONS, Bindings, Spec, confirmed
from hmwidgets.widgets.state import State

_FORMATS = {"number": ".2f", "units": ".4g", "share": ".1%"}
_WIDGETS = {
    "slider": partial(ipywidgets.FloatSlider, readout=True),
    "choice": ipywidgets.Dropdown,
    "choices": partial(ipywidgets.SelectMultiple, rows=4),
    "text": partial(ipywidgets.Text, continuous_update=False, placeholder="name > 0.5"),
    "switch": ipywidgets.Checkbox,
}


class Controls:
    """Every control of a state. Show them all, or take one by name: ``controls["cutoff"]``."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._widgets: dict[str, Any] = {}
        self._bindings = Bindings(state, self._show)
        self._bindings.refresh()
        self._button("reset", "Reset", lambda _: state.reset())
        self._button("apply", "Apply to study", self._apply)
        state.on_change(self._enable_apply)
        self._enable_apply()

    def __getitem__(self, name: str) -> Any:
        require_choice("The control", name, self._widgets)
        return self._widgets[name]

    def _make(self, name: str, spec: Spec) -> Any:
        style = {"description_width": "180px" if spec.kind == "slider" else "initial"}
        widget = _WIDGETS[spec.kind](description=spec.label, style=style)
        widget.layout.width = "48%" if spec.kind in ("slider", "choices") else "auto"
        widget.layout.min_width = "360px" if spec.kind == "slider" else None
        widget.add_class(f"hmw-{name}")
        widget.observe(lambda change: self._bindings.moved(name, change.new), "value")
        return widget

    def _show(self, name: str, spec: Spec) -> None:
        if name not in self._widgets:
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

    def _button(self, name: str, label: str, pressed: Any) -> None:
        button = ipywidgets.Button(description=label, layout={"width": "120px"})
        button.on_click(pressed)
        self._widgets[name] = button

    def _enable_apply(self) -> None:
        self._widgets["apply"].disabled = not self.state.changed

    def _apply(self, _: Any) -> None:
        if confirmed(self.state):
            try:
                self.state.apply()
            except InputError as error:
                self.state.tell(str(error))

    def box(self) -> Any:
        """Return the controls as one widget, with a tab for each section."""
        rows = [
            ipywidgets.Box([self[name] for name in names], layout={"flex_flow": "row wrap"})
            for names in SECTIONS.values()
        ]
        tabs = ipywidgets.Tab(rows, titles=list(SECTIONS), layout={"flex": "1", "min_width": "0"})
        buttons = ipywidgets.VBox([self["reset"], self["apply"]], layout={"flex": "none"})
        return ipywidgets.HBox([tabs, buttons], layout={"align_items": "flex-end"})

    def _ipython_display_(self) -> None:
        display(self.box())
