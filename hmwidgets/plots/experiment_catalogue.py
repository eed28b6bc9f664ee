"""Every plot of a question about experiments, by name, with the words that say how to read it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hmwidgets.errors import require_choice
from hmwidgets.plots import experiments as figures
from hmwidgets.study.experiment_request import Request

_RESOLVED = "Variance resolved"
_REPEATS = (1, 2, 3, 5, 10, 20, 50)
_ERROR_FACTORS = (0.125, 0.25, 0.5, 1, 2, 4, 8)
_IN_A_MATRIX = 12


class Entry(NamedTuple):
    """``draw`` makes the figure, and ``applies`` says whether a request has one."""

    title: str
    caption: str
    draw: Callable[[Request], Any]
    applies: Callable[[Request], Any] = lambda request: True


def _pairs(request: Request) -> Any:
    table = request.experiments.pairs(request.criterion, among=request.best.index[:_IN_A_MATRIX])
    return figures.matrix_plot(table, "Utility of each pair", "Expected utility")


def _inputs(request: Request) -> Any:
    table = request.experiments.resolution(given=request.given, among=request.best.index)
    most = table.max().nlargest(40).index
    return figures.matrix_plot(table[most], "What each would resolve of each input", _RESOLVED)


def _outputs(request: Request) -> Any:
    best = request.best.index[:_IN_A_MATRIX]
    table = request.experiments.resolution(best, given=request.given, among=best)
    return figures.matrix_plot(table, "What each would resolve of the others", _RESOLVED)


def _repeats(request: Request) -> Any:
    table = request.experiments.by_repeats(_REPEATS, request.criterion)
    return figures.curves_plot(table, "Utility against repeats", "Repeats")


def _errors(request: Request) -> Any:
    table = request.experiments.by_error(_ERROR_FACTORS, request.criterion, given=request.given)
    return figures.curves_plot(table, "Utility against error", "Factor on every error sd")


def _control(request: Request) -> Any:
    table = request.experiments.by_control(request.criterion, given=request.given)
    return figures.curves_plot(table, "Utility against the control", "Setting of the control")


def _map(request: Request) -> Any:
    names, labels = zip(*request.doubts.items(), strict=True)
    return figures.choice_map(request.robustness.best_over(*names), *labels)


PLOTS: dict[str, Entry] = {
    "ranking": Entry(
        "Ranking",
        "Left: the best candidates, with two standard errors either side. Those too close to tell "
        "apart share a rank (=). Right: the utility once the observation is known. A box holds "
        "half of the possible observations and its line 90%; the diamond is the mean.",
        lambda request: figures.ranking_plot(request.best, request.distribution),
    ),
    "set": Entry(
        "Set and cost",
        "The chosen set, with the utility and cost so far after each experiment.",
        lambda request: figures.cost_plot(request.ranking, request.choice.steps),
    ),
    "pairs": Entry(
        "Pairs",
        "Each pair of the best candidates, with single ones on the diagonal. Two that tell the "
        "same thing are worth little more than either.",
        _pairs,
        lambda request: len(request.ranking) > 1,
    ),
    "inputs": Entry(
        "Inputs",
        "The share of each input's variance (columns) that each experiment (rows) would remove.",
        _inputs,
        lambda request: request.experiments.candidates.inputs,
    ),
    "outputs": Entry(
        "Outputs",
        "The share of each output's variance (columns) that each experiment (rows) would remove. "
        "An experiment that is hard to make may have an easier stand-in.",
        _outputs,
    ),
    "repeats": Entry(
        "Repeats",
        "Each experiment alone. A curve levels off where the error that does not average out "
        "takes over.",
        _repeats,
        lambda request: request.experiments.forecast.errors.repeat_sd.any(),
    ),
    "control": Entry(
        "Dose",
        "Each experiment at each setting of the control variable.",
        _control,
        lambda request: request.experiments.candidates.control is not None,
    ),
    "errors": Entry(
        "Errors",
        "Where curves cross, the better experiment depends on how large the errors really are.",
        _errors,
    ),
    "map": Entry(
        "Robustness",
        "The best choice if the assumptions were otherwise, from an emulator of the utility. The "
        "pointer shows what the choice at the centre would lose.",
        _map,
    ),
}


def plot(request: Request, name: str) -> Any:
    """Return the named figure."""
    require_choice("The plot", name, PLOTS)
    return PLOTS[name].draw(request)
