"""Controls and a live plot for an ``ExperimentState``."""

from typing import Any

import numpy as np
import panel as pn

from hmwidgets.errors import InputError
from hmwidgets.experiments.costs import MONEY
from hmwidgets.plots.experiment_catalogue import PLOTS
from hmwidgets.plots.experiments import RankingPlot
from hmwidgets.study.experiment_request import Request
from hmwidgets.widgets.bindings import SEVERAL, Spec, slider
from hmwidgets.widgets.controls import NotebookControls
from hmwidgets.widgets.experiment_state import ExperimentState
from hmwidgets.widgets.live import paragraph, set_text, show_in_notebook, text_pane

SECTIONS = {
    "Utility": ("transform", "log_alpha", "alpha", "gamma", "resolve", "mix", "cost_power"),
    "Errors": ("error", "cutoff", "repeats", "averaging", "correlation", "df"),
    "How many": ("n", "budget", "reach", "repeat", "shared_control", "given"),
    "One candidate": ("candidate", "its_sd", "its_cost"),
    "What counts": ("grading", "favour", "favour_from", "favour_to", "favour_weight"),
}
_MOST_ON_SLIDERS = 12


def _in_units(label: str, value: float, usual: float, times: float, **more: Any) -> Spec:
    step = 10.0 ** float(np.floor(np.log10((usual or 1.0) / 10)))
    high = step * round(times * (usual or 1.0) / step)
    return slider(label, float(value), 0.0, high, step, format="units", **more)


def _utility_specs(state: ExperimentState) -> dict[str, Spec]:
    candidates, shifted = state.original.candidates, state.transform == "shifted-power"
    columns = list(dict.fromkeys([*candidates.inputs, *candidates.samples[0].columns]))
    logged = not shifted and state.transform != "linear"
    ends = (-1.3, 1.3) if state.transform == "power" else (-5.0, 1.0)
    log_alpha = float(np.log10(state.alpha)) if logged else 0.0
    favoured: dict[str, Any] = {"visible": bool(state.favour)}
    return {
        "transform": Spec("choice", "Transform", state.transform, state.param.transform.objects),
        "log_alpha": slider("Alpha, as a power of 10", log_alpha, *ends, 0.1, visible=logged),
        "alpha": slider("Alpha", state.alpha * shifted, -1.0, 0.0, 0.02, visible=shifted),
        "gamma": Spec(
            "choice", "Gamma", state.gamma, sorted({3, 5, 7, state.gamma}), visible=shifted
        ),
        "resolve": Spec("choices", f"Learn about{SEVERAL}", state.resolve, columns),
        "mix": slider("Their weight", state.mix, 0, 1, 0.02, visible=bool(state.resolve)),
        "cost_power": slider("Divide by cost to the power", state.cost_power, 0, 1, 0.05),
        "grading": slider("Grade about the cutoff by", state.grading, 0, 0.9, 0.05, format="share"),
        "favour": Spec("choice", "Favour a range of", state.favour, ["", *columns]),
        "favour_from": slider("From quantile", state.favour_from, 0, 1, 0.05, **favoured),
        "favour_to": slider("To quantile", state.favour_to, 0, 1, 0.05, **favoured),
        "favour_weight": slider("With weight", state.favour_weight, 0, 20, 0.5, **favoured),
    }


def specs(state: ExperimentState) -> dict[str, Spec]:
    """Return every control by name."""
    original, whole = state.original, {"format": "units"}
    names, place = list(original.candidates.places), original.candidates.places[state.candidate]
    sd, costs = original.forecast.errors.sd[place], original.forecast.costs[MONEY].each
    prices = state.request.experiments.forecast.cost_of(MONEY, (), range(len(names)))
    most = _MOST_ON_SLIDERS if state.repeat else min(_MOST_ON_SLIDERS, max(2, len(names)))
    limited, dosed = bool(state.budget or state.reach), original.candidates.control is not None
    split = state.splits_error
    return _utility_specs(state) | {
        "error": slider("Error factor", state.error, 0.1, 4.0, 0.02),
        "cutoff": slider("Cutoff", state.cutoff, 1.0, 6.0, 0.05),
        "repeats": slider("Repeats", state.repeats, 1, 50, 1, **whole),
        "averaging": slider(
            "Variance that averages out", state.averaging, 0, 1, 0.05, format="share", visible=split
        ),
        "df": Spec("choice", "Student-t df (0: normal)", state.df, sorted({0, 3, 5, 10, state.df})),
        "correlation": slider("Correlation of the rest", state.correlation, 0, 0.95, 0.05),
        "n": slider("Experiments", state.n, 1, most, 1, visible=not limited, **whole),
        "budget": _in_units("Budget (0: none)", state.budget, prices.mean(), most),
        "reach": slider("Cheapest to reach (0: off)", state.reach, 0, 0.99, 0.01),
        "repeat": Spec("switch", "May choose one again", state.repeat),
        "shared_control": Spec("switch", "One dose for all", state.shared_control, visible=dosed),
        "given": Spec("choices", f"Already decided{SEVERAL}", state.given, names),
        "candidate": Spec("choice", "Candidate", state.candidate, names),
        "its_sd": _in_units("Its sd", state.sd.get(state.candidate, sd), sd, 10),
        "its_cost": _in_units(
            "Its cost", state.cost.get(state.candidate, costs[place]), costs[place], 10
        ),
        "doubt": Spec(
            "choice", "Against", state.doubt, state.param.doubt.objects, visible=state.plot == "map"
        ),
    }


class ExperimentControls(NotebookControls):
    """Every control as an ipywidget. Show them all, or take one by name: ``controls["n"]``."""

    def __init__(self, state: ExperimentState) -> None:
        super().__init__(state, specs, SECTIONS)
        self._button("reset", "Reset", state.reset)


def _words(request: Request, plot: str) -> tuple[str, str, list[str]]:
    """Return a headline, what supports it, and any cautions."""
    if plot == "set":
        headline, support, *notes = request.choice.summary()
        return headline, support, notes
    if plot == "map":
        return request.choice.summary()[0], " ".join(request.robustness.summary()), []
    ranking = request.ranking
    first, *tied = map(str, ranking.index[ranking["rank"] == 1])
    others = f", tied with {', '.join(tied[:3])}{' and more' * (len(tied) > 3)}" if tied else ""
    utility, error = ranking.iloc[0][["utility", "standard_error"]]
    support = f"Criterion: {request.criterion}. Expected utility {utility:.4f} ± {error:.4f}."
    return f"Best: {first}{others}.", support, ranking.attrs["notes"]


class LiveExperiments:
    """The advice in words, over the state's plot or the one named, redrawn as the state changes."""

    def __init__(self, state: ExperimentState, name: str | None = None) -> None:
        self.state, self._name = state, name
        self._words = text_pane(css_classes=["hmw-advice"], height=68, styles={"overflow": "auto"})
        self._caption = text_pane()
        self._place = pn.Column(sizing_mode="stretch_width", min_width=0, margin=(0, 6))
        self.layout = pn.Column(
            self._words, self._place, self._caption, sizing_mode="stretch_width", min_width=0
        )
        self._ranking: RankingPlot | None = None
        self._drawn_for: tuple[Any, ...] = ()
        self.refresh()
        state.on_change(self.refresh)

    def _draw(self, request: Request, name: str) -> None:
        if name == "ranking" and self._ranking:
            self._ranking.update(request.best, request.distribution)
            return
        if not PLOTS[name].applies(request):
            raise InputError(f"These candidates have no plot of {PLOTS[name].title.lower()}.")
        self._ranking = (
            RankingPlot(request.best, request.distribution) if name == "ranking" else None
        )
        drawn = self._ranking.figure if self._ranking else PLOTS[name].draw(request)
        self._place.objects = [pn.pane.Bokeh(drawn, sizing_mode="stretch_width", margin=0)]
        set_text(self._caption, paragraph(PLOTS[name].caption, "muted"))

    def refresh(self) -> None:
        """Draw the state as it is now."""
        request, name = self.state.request, self._name or self.state.plot
        notice, said = paragraph(self.state.notice, "notice"), ""
        with pn.io.hold():
            try:
                headline, support, notes = _words(request, name)
                if (request, name) != self._drawn_for:
                    self._draw(request, name)
                    self._drawn_for = request, name
                said = paragraph(headline, "headline") + paragraph(support, "muted")
                said += paragraph(" ".join(notes), "caution")
            except InputError as error:
                notice += paragraph(str(error), "notice")
                self._ranking, self._drawn_for = None, ()
                self._place.objects = []
                set_text(self._caption, "")
            set_text(self._words, notice + said)
        pn.io.push_notebook(self.layout)

    def _ipython_display_(self) -> None:
        show_in_notebook(self.layout)
