"""The explorer's controls, described once. Notebook and app build their widgets from this."""

import numpy as np

from hmwidgets.study.judgements import RULES
from hmwidgets.study.tables.choosing import inputs_by_constraint
from hmwidgets.widgets.bindings import SEVERAL, Spec, slider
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


def _of_one_output(state: State, column: str, label: str) -> Spec:
    targets = state.survey.targets
    k = targets.names.index(state.output)
    value = getattr(state, column).get(state.output, float(getattr(targets, column)[k]))
    unit = float(state.survey.error_units[k])
    step = 10.0 ** float(np.floor(np.log10(unit / 25)))
    return slider(label, value, 0.0, step * round(4 * unit / step), step, format="units")


def _judgement_specs(state: State) -> dict[str, Spec]:
    targets = state.survey.targets
    ordered = state.rule not in ("joint", "multivariate")
    datasets = list(dict.fromkeys(filter(None, targets.datasets)))
    discrepant = bool(targets.discrepancy_sd.any() or state.discrepancy_sd)

    def order(label: str, value: float, needs: int) -> Spec:
        shown = ordered and len(targets.names) >= needs
        return slider(f"{label} (0: off)", value, 0.0, 6.0, 0.05, visible=shown)

    return {
        "error": slider("Measurement error factor", state.error, 0.1, 3.0, 0.01),
        "discrepancy": slider(
            "Discrepancy factor", state.discrepancy, 0.0, 3.0, 0.01, visible=discrepant
        ),
        "extra_discrepancy": slider("Added discrepancy, sds", state.extra_discrepancy, 0, 3, 0.02),
        "cutoff": slider("Cutoff", state.cutoff, 1.0, 6.0, 0.05),
        "rule": Spec("choice", "Rule", state.rule, list(RULES)),
        "budget": slider(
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
            "choices", f"Datasets{SEVERAL}", state.datasets, datasets, visible=bool(datasets)
        ),
        "outputs": Spec("choices", f"Outputs{SEVERAL}", state.outputs, targets.names),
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
        "inputs": Spec("choices", f"Inputs{SEVERAL}", state.inputs, inputs),
        "below": choice("below", "Lower left"),
        "above": choice("above", "Upper right"),
        "zoom": Spec("switch", "Zoom to the region", state.zoom),
        "by": choice("by", "Stages by"),
        "since": Spec("choice", "Since wave", state.since, list(range(state.wave))),
        "against": choice("against", "Against"),
        "along": Spec("choice", "Along", state.along, inputs),
    }


def confirmed(state: State) -> bool:
    """Take one press of the apply button, and return whether it was the second in a row."""
    second = state.notice == _CONFIRM
    state.tell(_WORKING if second else _CONFIRM)
    return second
