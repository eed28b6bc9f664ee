"""The explorer's tabs. Only the one that is open is built and redrawn."""

from io import StringIO
from typing import Any, NamedTuple

import panel as pn

from hmwidgets.apps.panel_controls import LOOK, PanelControls
from hmwidgets.errors import InputError
from hmwidgets.plots import style
from hmwidgets.plots.catalogue import PLOTS
from hmwidgets.problem.table_file import to_csv
from hmwidgets.study import advice
from hmwidgets.study.survey import Survey
from hmwidgets.widgets.live import LivePlot, LiveSummary, paragraph, set_text, text_pane
from hmwidgets.widgets.state import State
lazy from hmwidgets.apps.experiments import page

OVERVIEW, EXPERIMENTS = "Overview", "Experiments"
TABS = {
    "Inputs": ("pairs", "ranges"),
    "Outputs": ("runs", "passing", "output pairs", "split"),
    "Learning": (
        *("variance", "measures", "pair resolution", "correlation"),
        *("informs", "progress", "sweep"),
    ),
    "Diagnostics": ("errors", "held out", "emulator variance", "slice"),
}
_IN_TOOLBAR = ("below", "above", "zoom", "by", "since", "against", "output", "along")
_TAB_LOOK = f"""
:host .bk-btn-group .bk-btn, :host .bk-btn-group .bk-btn.bk-active {{
  background: none !important; box-shadow: none !important; outline: none;
  border: none; border-radius: 0; padding: 8px 14px;
  font-size: 14px; color: {style.MUTED}; border-bottom: 3px solid transparent }}
:host .bk-btn-group .bk-btn.bk-active {{ color: {style.INK}; border-color: {style.BLUE} }}
:host .bk-btn-group .bk-btn:focus-visible {{ outline: 2px solid {style.SKY} }}
"""


class _Page(NamedTuple):
    layout: Any
    live: list[Any]


class _Standing:
    """Where the study stands after the wave shown, and what to do next."""

    def __init__(self, state: State) -> None:
        self.state = state
        look = {
            "overflow-y": "auto",
            "border-top": f"1px solid {style.FAINT}",
            "padding-top": "4px",
        }
        self.layout = text_pane(max_height=88, styles=look, margin=(6, 10, 4, 10))
        self.refresh()

    def refresh(self) -> None:
        *found, step = advice.summary(self.state.view.wave.record)
        set_text(self.layout, f"<b>{paragraph(step)}</b>" + paragraph(" ".join(found), "muted"))


class Pages:
    """The tab bar, the summary and the open tab."""

    def __init__(self, state: State, **layout: Any) -> None:
        self.state, self._controls = state, PanelControls(state)
        self._summary = LiveSummary(state, follow=False)
        self._experiments_of: dict[Survey, _Page] = {}
        self._chosen = {tab: names[0] for tab, names in TABS.items()}
        self.tabs = pn.widgets.RadioButtonGroup(
            options=[OVERVIEW, *TABS, EXPERIMENTS], stylesheets=[LOOK, _TAB_LOOK], margin=(0, 6)
        )
        self.tabs.param.watch(lambda _: self._open(), "value")
        download = pn.widgets.FileDownload(
            callback=lambda: StringIO(to_csv(state.view.plausible())),
            filename="plausible-inputs.csv",
            label="Download inputs",
            stylesheets=[LOOK],
            margin=(4, 10),
        )
        bar = pn.Row(self.tabs, pn.HSpacer(), download, sizing_mode="stretch_width")
        bar.styles = {"border-bottom": f"1px solid {style.FAINT}"}
        self._body = pn.Column(sizing_mode="stretch_both", min_height=0)
        self.layout = pn.Column(
            bar, self._summary.layout, self._body, sizing_mode="stretch_both", **layout
        )
        self._open()
        state.on_change(self._refresh)

    def _plot(self, name: str) -> LivePlot:
        return LivePlot(self.state, name, height=None, follow=False)

    def _overview(self) -> _Page:
        standing, pairs, bars = _Standing(self.state), self._plot("pairs"), self._plot("resolution")
        bars.layout.param.update(sizing_mode="stretch_height", width=240)
        plots = pn.Row(pairs.layout, bars.layout, sizing_mode="stretch_both", margin=(0, 6))
        layout = pn.Column(plots, standing.layout, sizing_mode="stretch_both")
        return _Page(layout, [standing, pairs, bars])

    def _choose(self, tab: str, name: str) -> None:
        self._chosen[tab] = name
        self._open()

    def _one_plot(self, tab: str) -> _Page:
        name, look = self._chosen[tab], {"width": 190, "margin": (0, 10)}
        options = {PLOTS[each].title: each for each in TABS[tab]}
        picker = pn.widgets.Select(
            label="Plot", options=options, value=name, stylesheets=[LOOK], **look
        )
        picker.css_classes = ["hmw-plot"]
        picker.param.watch(lambda event: self._choose(tab, event.new), "value")
        entry, plot = PLOTS[name], self._plot(name)
        tools = [self._controls.make(key, **look) for key in _IN_TOOLBAR if key in entry.options]
        for tool in tools:
            tool.align = "end"
        caption = text_pane(paragraph(entry.caption, "muted"))
        plot.layout.margin = (0, 6)
        layout = pn.Column(pn.Row(picker, *tools), caption, plot.layout, sizing_mode="stretch_both")
        return _Page(layout, [plot])

    def _experiments(self) -> _Page:
        try:
            content: Any = page(self.state.survey.study)
        except InputError as error:
            content = text_pane(paragraph(str(error), "notice"))
        return _Page(pn.Column(content, sizing_mode="stretch_both", scroll="y-auto"), [])

    def _open(self) -> None:
        tab = self.tabs.value
        if tab == EXPERIMENTS:
            # It has a state of its own, which must outlive a visit to another tab.
            self._page = self._experiments_of.get(self.state.survey) or self._experiments()
            self._experiments_of = {self.state.survey: self._page}
        else:
            self._page = self._overview() if tab == OVERVIEW else self._one_plot(tab)
        self._summary.layout.visible = tab != EXPERIMENTS
        self._body.objects = [self._page.layout]

    def _refresh(self) -> None:
        # Held, so that the browser gets one message and paints once.
        with pn.io.hold(), pn.io.block_comm():
            for part in (*self._page.live, self._summary):
                part.refresh()
        pn.io.push_notebook(self.layout)
