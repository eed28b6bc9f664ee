"""Each control, described once. The notebook and the served app build their widgets from this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hmwidgets.study.judgements import RULES
from hmwidgets.study.tables.choosing import inputs_by_constraint
from hmwidgets.widgets.state import State

SECTIONS = {
    "All outputs": ("error", "discrepancy", "extra_discrepancy", "cutoff"),
    "The cut": ("rule", "budget", "max_cutoff", "second_cutoff", "third_cutoff"),
    "One output": ("output", "output_sd", "output_discrepancy"),
    "What counts": ("datasets", "outputs"),
    "Show": ("wave", "condition", "inputs"),
}
_CONFIRM = "Press again to apply. This changes the study's folder and fits every wave again."
_WORKING = "Applying: every wave is being fitted and cut again."
_OF_ONE_OUTPUT = {"output_sd": "sd", "output_discrepancy": "discrepancy_sd"}
_MANY = " (Ctrl-click for several)"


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


def _slider(label: str, value: float, low: float, high: float, step: float, **more: Any) -> Spec:
    """A value that was set from code may lie beyond the usual ends."""
    return Spec("slider", label, value, span=(min(low, value), max(high, value), step), **more)


def _of_one_output(state: State, column: str, label: str) -> Spec:
    targets = state.survey.targets
    k = targets.names.index(state.output)
    value = getattr(state, column).get(state.output, float(getattr(targets, column)[k]))
    unit = float(state.survey.error_units[k])
    step = 10.0 ** float(np.floor(np.log10(unit / 25)))
    return _slider(label, value, 0.0, step * round(4 * unit / step), step, format="units")


def _judgement_specs(state: State) -> dict[str, Spec]:
    targets = state.survey.targets
    ordered = state.rule not in ("joint", "multivariate")
    datasets = list(dict.fromkeys(filter(None, targets.datasets)))
    discrepant = bool(targets.discrepancy_sd.any() or state.discrepancy_sd)

    def order(label: str, value: float, needs: int) -> Spec:
        shown = ordered and len(targets.names) >= needs
        return _slider(f"{label} (0: off)", value, 0.0, 6.0, 0.05, visible=shown)

    return {
        "error": _slider("Measurement error factor", state.error, 0.1, 3.0, 0.01),
        "discrepancy": _slider(
            "Discrepancy factor", state.discrepancy, 0.0, 3.0, 0.01, visible=discrepant
        ),
        "extra_discrepancy": _slider("Added discrepancy, sds", state.extra_discrepancy, 0, 3, 0.02),
        "cutoff": _slider("Cutoff", state.cutoff, 1.0, 6.0, 0.05),
        "rule": Spec("choice", "Rule", state.rule, list(RULES)),
        "budget": _slider(
            "Loss budget",
            *(state.budget, 0.005, 0.5, 0.005),
            format="share",
            visible=state.rule == "joint",
        ),
        "max_cutoff": order("Maximum", state.max_cutoff, 1),
        "second_cutoff": order("Second maximum", state.second_cutoff, 2),
        "third_cutoff": order("Third maximum", state.third_cutoff, 3),
        "output": Spec("choice", "Output", state.output, targets.names),
        "output_sd": _of_one_output(state, "sd", "Its measurement sd"),
        "output_discrepancy": _of_one_output(state, "discrepancy_sd", "Its discrepancy sd"),
        "datasets": Spec(
            "choices", f"Datasets{_MANY}", state.datasets, datasets, visible=bool(datasets)
        ),
        "outputs": Spec("choices", f"Outputs{_MANY}", state.outputs, targets.names),
    }


def specs(state: State) -> dict[str, Spec]:
    """Return every control by name."""
    survey = state.survey
    inputs = survey.remember("ranked", lambda: inputs_by_constraint(state.view))
    waves = list(range(1, len(survey.waves) + 1))

    def choice(name: str, label: str) -> Spec:
        return Spec("choice", label, getattr(state, name), list(state.param[name].objects))

    return _judgement_specs(state) | {
        "wave": Spec("choice", "Wave", state.wave, waves),
        "condition": Spec("text", "Select where", state.condition),
        "inputs": Spec("choices", f"Inputs{_MANY}", state.inputs, inputs),
        "below": choice("below", "Lower left"),
        "above": choice("above", "Upper right"),
        "zoom": Spec("switch", "Zoom to the region", state.zoom),
        "by": choice("by", "Stages by"),
        "since": Spec("choice", "Since wave", state.since, list(range(state.wave))),
        "against": choice("against", "Against"),
        "along": Spec("choice", "Along", state.along, inputs),
    }


class Bindings:
    """Keeps widgets, of either library, in step with the state.

    ``show(name, spec)`` makes a widget look like its spec. Widgets report to ``moved``.
    """

    def __init__(self, state: State, show: Callable[[str, Spec], None]) -> None:
        self._state, self._show = state, show
        self._shown: dict[str, Spec] = {}
        self._showing, self._moving = False, ""
        state.on_change(self.refresh)

    def refresh(self) -> None:
        """Bring the widgets up to date. One that is being dragged is left alone."""
        before, self._shown, self._showing = self._shown, specs(self._state), True
        try:
            for name, spec in self._shown.items():
                if spec != before.get(name) and name != self._moving:
                    self._show(name, spec)
        finally:
            self._showing = False

    def moved(self, name: str, value: Any) -> None:
        """Pass the user's value on. If it is refused the widget goes back, unless it was typed."""
        if self._showing:
            return
        spec = self._shown[name]
        if spec.kind == "slider":
            value = float(f"{value:.12g}")
            # A slider reports the step nearest to a value that it was given, as if it had moved.
            if abs(value - spec.value) <= spec.span[2] / 2:
                return
        state, parameter = self._state, _OF_ONE_OUTPUT.get(name, name)
        if name in _OF_ONE_OUTPUT:
            value = getattr(state, parameter) | {state.output: value}
        elif name == "condition":
            value = value.strip()
        self._moving = name
        try:
            accepted = state.attempt(**{parameter: list(value) if type(value) is tuple else value})
        finally:
            self._moving = ""
        if not accepted and name != "condition":
            del self._shown[name]
            self.refresh()


def confirmed(state: State) -> bool:
    """Take one press of the apply button, and return whether it was the second in a row."""
    second = state.notice == _CONFIRM
    state.tell(_WORKING if second else _CONFIRM)
    return second
