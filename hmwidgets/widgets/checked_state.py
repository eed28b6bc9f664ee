"""A state whose parameters change together, and only to values that can be used."""

from collections.abc import Callable
from typing import Any

import param

from hmwidgets.errors import InputError, suggestion
from hmwidgets.threads import single_threaded_blas


class CheckedState(param.Parameterized):
    """A value that cannot be used raises ``InputError`` and changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._listeners: list[Callable[[], object]] = []
        self.notice = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__dict__.get("_checking", False) and name in self.param:
            self.set(**{name: value})
        else:
            super().__setattr__(name, value)

    def _store(self, values: dict[str, Any]) -> None:
        self._checking = False
        try:
            self.param.update(**values)
        finally:
            self._checking = True

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter by name, as ``set`` takes them."""
        return {name: getattr(self, name) for name in self.param if name != "name"}

    def _take(self, values: dict[str, Any]) -> dict[str, Any]:
        """Work out what follows from new values, or refuse them. Return the values to store."""
        raise NotImplementedError

    def set(self, **values: Any) -> None:
        """Set several parameters at once, with one redraw."""
        for name, value in values.items():
            if name == "name" or name not in self.param:
                raise InputError(f"The state has no {name!r}.{suggestion(name, self.values)}")
            try:
                self.param[name]._validate(value)
            except (TypeError, ValueError) as error:
                raise InputError(str(error)) from None
        # BLAS's threads go on spinning after their work, and would take a core from the browser.
        with single_threaded_blas():
            self._store(self._take(values))
            self.tell("")

    def attempt(self, **values: Any) -> bool:
        """Set parameters for a control. If that fails, say why on screen and return False."""
        try:
            self.set(**values)
        except InputError as error:
            self.tell(str(error))
            return False
        return True

    def tell(self, notice: str) -> None:
        """Show a notice until the next change."""
        self.notice = notice
        for listener in self._listeners:
            listener()

    def on_change(self, listener: Callable[[], object]) -> None:
        """Call ``listener`` once after each change."""
        self._listeners.append(listener)
