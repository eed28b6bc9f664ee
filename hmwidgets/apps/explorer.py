"""The explorer in a notebook: ipywidgets controls above the tabs of plots."""

from threading import Timer
from typing import Any

from IPython.display import display

from hmwidgets.apps.pages import Pages
from hmwidgets.errors import InputError
from hmwidgets.study.study import Study
from hmwidgets.study.view import warm_up
from hmwidgets.widgets.controls import Controls
from hmwidgets.widgets.live import load_scripts, show_in_notebook
from hmwidgets.widgets.state import State

_HEIGHT = 600
_TIME_TO_PAINT = 1.5


class Explorer:
    """Shows itself when it ends a cell. ``state`` reads and sets all that is on screen."""

    def __init__(self, state: State) -> None:
        self.state, self.controls = state, Controls(state)
        self.pages = Pages(state, styles={"height": f"{_HEIGHT}px", "background": "white"})

    def __repr__(self) -> str:
        return "An explorer, which shows itself in JupyterLab. From a terminal, use 'hmw serve'."

    def _ipython_display_(self) -> None:
        display(self.controls)
        show_in_notebook(self.pages.layout)
        warming = Timer(_TIME_TO_PAINT, warm_up, [self.state.view])
        warming.daemon = True
        warming.start()


def explore(study: Study, *, points: int | None = None, **values: Any) -> Explorer:
    """Return the live explorer of a study. ``values`` are first values of its ``State``.

    ``points`` is the size of the cloud; by default it has the points that the waves saved.
    """
    if not isinstance(study, Study):
        raise InputError("explore takes a study. Open a folder with hm.Study.open first.")
    # First, so that the browser reads the scripts while the cloud is being made.
    load_scripts()
    return Explorer(State(study, points=points, **values))
