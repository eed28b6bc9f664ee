"""The explorer in a notebook: ipywidgets controls above the tabs of plots."""

from threading import Thread
from typing import Any

from IPython.display import display

from hmwidgets.apps.pages import Pages
from hmwidgets.errors import InputError
from hmwidgets.study.study import Study
from hmwidgets.study.view import warm_up
from hmwidgets.widgets.controls import Controls
from hmwidgets.widgets.live import load_scripts
from hmwidgets.widgets.state import State

_HEIGHT = 600


class Explorer:
    """Shows itself when it ends a cell. ``state`` reads and sets all that is on screen."""

    def __init__(self, state: State) -> None:
        self.state, self.controls = state, Controls(state)
        self.pages = Pages(state, styles={"height": f"{_HEIGHT}px", "background": "white"})

    def __repr__(self) -> str:
        return "An explorer, which shows itself in JupyterLab. From a terminal, use 'hmw serve'."

    def _ipython_display_(self) -> None:
        # Every time, since the output that held the scripts may have been cleared.
        load_scripts()
        display(self.controls, self.pages.layout)
        Thread(target=warm_up, args=[self.state.view], daemon=True).start()


def explore(study: Study, *, points: int | None = None, **values: Any) -> Explorer:
    """Return the live explorer of a study. ``values`` are first values of its ``State``.

    ``points`` is the size of the cloud; by default it has the points that the waves saved.
    """
    if not isinstance(study, Study):
        raise InputError("explore takes a study. Open a folder with hm.Study.open first.")
    return Explorer(State(study, points=points, **values))
