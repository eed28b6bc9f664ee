"""The region and the runs, split by a condition (Jackson 2018, section 4.6.4)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hmwidgets.arrays import Mask
from hmwidgets.errors import InputError
from hmwidgets.problem.condition import Condition
from hmwidgets.study.tables.choosing import chosen_outputs
from hmwidgets.study.view import View

GROUPS = ("Meets the condition", "Does not")
_QUANTILES = {"lowest": 0.025, "lower": 0.25, "median": 0.5, "upper": 0.75, "highest": 0.975}


def read_condition(view: View, text: str) -> Condition:
    """Read a condition on the view's inputs and emulated outputs."""
    if not text.strip():
        raise InputError("To split the region, give a condition such as 'x > 0.5'.")
    return Condition.read(text, view.survey.inputs.names + view.wave.record.outputs)


def meeting(view: View, text: str) -> Mask:
    """Return which plausible points meet a condition. For an output, its emulator's mean counts."""
    condition = read_condition(view, text)
    return condition.holds(view.values(list(dict.fromkeys(condition.names))))


def share_meeting(view: View, text: str) -> float:
    """Return the share of the region that meets a condition."""
    return float(view.weights @ meeting(view, text) / (view.weights.sum() or 1))


def split_outputs(
    view: View, outputs: Sequence[str] | None = None, *, condition: str = ""
) -> pd.DataFrame:
    """Return quantiles of each output's mean, in each part of the region: a row for each pair."""
    names, meets = chosen_outputs(view, outputs, 40), meeting(view, condition)
    means, rows = view.values(names).to_numpy(), []
    for group, part in zip(GROUPS, (meets, ~meets), strict=True):
        for name, values in zip(names, means[part].T, strict=True) if part.any() else ():
            levels, weights = list(_QUANTILES.values()), view.weights[part]
            quantiles = np.quantile(values, levels, weights=weights, method="inverted_cdf")
            rows.append([name, group, *quantiles])
    return pd.DataFrame(rows, columns=["output", "group", *_QUANTILES])
