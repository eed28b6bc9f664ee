"""The page on which to choose an experiment: served, as a tab of the explorer, or in a notebook."""

from io import StringIO
from typing import Any

import panel as pn
from IPython import get_ipython
from IPython.display import display

from hmwidgets.apps.panel_controls import LOOK, PanelControls
from hmwidgets.plots import style
from hmwidgets.plots.experiment_catalogue import PLOTS
from hmwidgets.problem.table_file import to_csv
from hmwidgets.study.experiment_sources import first_guess
from hmwidgets.study.experiments import Experiments
from hmwidgets.study.study import Study
from hmwidgets.widgets.experiment_state import ExperimentState
from hmwidgets.widgets.experiments import (
    SECTIONS,
    ExperimentControls,
    LiveExperiments,
    specs,
)
from hmwidgets.widgets.live import load_scripts, paragraph, show_in_notebook, text_pane

_HEIGHT = 690


def _candidates(source: Any, sd: Any, options: dict[str, Any]) -> tuple[Experiments, str]:
    """Return the candidates, and a caution if their errors had to be guessed."""
    if isinstance(source, Experiments):
        return source.changed(**options | ({} if sd is None else {"sd": sd})), ""
    if not isinstance(source, Study):
        return Experiments(source, sd, **options), ""
    return (
        (source.experiments(sd, **options), "")
        if options or sd is not None
        else first_guess(source)
    )


def _plots(state: ExperimentState, controls: PanelControls, caution: str = "") -> pn.Column:
    shown = {entry.title: name for name, entry in PLOTS.items() if entry.applies(state.request)}
    picker = pn.widgets.RadioButtonGroup(
        options=shown, value=state.plot, stylesheets=[LOOK], css_classes=["hmw-experiment-plot"]
    )
    picker.param.watch(
        lambda event: event.new == state.plot or state.attempt(plot=event.new), "value"
    )
    state.on_change(lambda: picker.param.update(value=state.plot))
    download = pn.widgets.FileDownload(
        callback=lambda: StringIO(to_csv(state.request.ranking.reset_index())),
        filename="experiments.csv",
        label="Download ranking",
        stylesheets=[LOOK],
    )
    return pn.Column(
        pn.Row(picker, pn.HSpacer(), download, sizing_mode="stretch_width"),
        text_pane(paragraph(caution, "caution"), visible=bool(caution)),
        LiveExperiments(state).layout,
        controls.make("doubt", width=190),
        sizing_mode="stretch_width",
        min_width=0,
    )


def page(source: Any, sd: Any = None, **options: Any) -> pn.Row:
    """Return a Panel layout for a study, an ``Experiments``, its state, or a table of outputs.

    ``sd`` and ``options`` are those of ``Study.experiments``, or for a table of ``Experiments``.
    """
    state, caution = source, ""
    if not isinstance(source, ExperimentState):
        experiments, caution = _candidates(source, sd, options)
        state = ExperimentState(experiments)
    controls = PanelControls(state, specs)
    reset = pn.widgets.Button(label="Reset", on_click=lambda _: state.reset(), stylesheets=[LOOK])
    side = pn.Column(
        reset, *controls.under_headings(SECTIONS), width=250, height=_HEIGHT, scroll="y-auto"
    )
    side.styles = {"background": style.PAPER}
    return pn.Row(side, _plots(state, controls, caution), sizing_mode="stretch_width")


class ExperimentExplorer:
    """Shows itself when it ends a cell. ``state`` reads and sets all that is on screen."""

    def __init__(self, experiments: Experiments, **values: Any) -> None:
        self.state = ExperimentState(experiments, **values)
        self.controls = ExperimentControls(self.state)
        self.layout = _plots(self.state, PanelControls(self.state, specs))
        self.layout.styles = {"background": "white"}

    def __repr__(self) -> str:
        return "An explorer of experiments, which shows itself in JupyterLab."

    def _ipython_display_(self) -> None:
        display(self.controls)
        show_in_notebook(self.layout)


def explore_experiments(source: Any, sd: Any = None, **values: Any) -> ExperimentExplorer:
    """Return ipywidgets sliders over live plots. ``values`` are first values of its state."""
    experiments, caution = _candidates(source, sd, {})
    if get_ipython():
        load_scripts()  # before any pane is made, which would fetch its styles from the web
    explorer = ExperimentExplorer(experiments, **values)
    explorer.state.tell(caution)
    return explorer
