"""A control apart from any widget library, and the link between controls and a state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hmwidgets.widgets.checked_state import CheckedState

SEVERAL = " (Ctrl-click for several)"


@dataclass(frozen=True)
class Spec:
    """A "slider", "choice", "choices", "text" or "switch", as it should look now.

    No label holds a user's name, because some widgets would typeset it.
    """

    kind: str
    label: str
    value: Any
    options: list[Any] = field(default_factory=list)
    span: tuple[float, float, float] = (0, 1, 1)
    format: str = "number"
    visible: bool = True


def slider(label: str, value: float, low: float, high: float, step: float, **more: Any) -> Spec:
    """A value that was set from code may lie beyond the usual ends."""
    return Spec("slider", label, value, span=(min(low, value), max(high, value), step), **more)


Describe = Callable[[Any], dict[str, Spec]]
Sections = Mapping[str, Sequence[str]]


class Bindings:
    """Keeps widgets, of either library, in step with the state.

    ``describe(state)`` gives every control's spec, and ``show(name, spec)`` makes a widget look
    like its spec. Widgets report to ``moved``.
    """

    def __init__(
        self, state: CheckedState, describe: Describe, show: Callable[[str, Spec], None]
    ) -> None:
        self._state, self._describe, self._show = state, describe, show
        self.shown: dict[str, Spec] = {}
        self._showing, self._moving = False, ""
        self.refresh()
        state.on_change(self.refresh)

    def refresh(self) -> None:
        """Bring the widgets up to date. One that is being dragged is left alone."""
        before, self.shown, self._showing = self.shown, self._describe(self._state), True
        try:
            for name, spec in self.shown.items():
                if spec != before.get(name) and name != self._moving:
                    self._show(name, spec)
        finally:
            self._showing = False

    def moved(self, name: str, value: Any) -> None:
        """Pass the user's value on. If it is refused the widget goes back, unless it was typed."""
        if self._showing:
            return
        spec = self.shown[name]
        if spec.kind == "slider":
            value = float(f"{value:.12g}")
            # A slider reports the step nearest to a value that it was given, as if it had moved.
            if abs(value - spec.value) <= spec.span[2] / 2:
                return
        elif spec.kind == "text":
            value = value.strip()
        self._moving = name
        try:
            accepted = self._state.attempt(**{name: list(value) if type(value) is tuple else value})
        finally:
            self._moving = ""
        if not accepted and spec.kind != "text":
            del self.shown[name]
            self.refresh()
