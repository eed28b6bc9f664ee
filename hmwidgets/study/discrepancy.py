"""Internal model discrepancy, measured by extra runs (Jackson 2018, section 4.4.4)."""

import pandas as pd

from hmwidgets.errors import InputError
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.runs import read_runs
from hmwidgets.problem.table import Source


def estimate_discrepancy(runs: Source, inputs: Source) -> pd.Series:
    """Return each output's discrepancy sd (4.4.16).

    ``runs`` has several runs at each of some inputs, between which only things that the study
    leaves out were varied: a constant held fixed, a forcing, or the form of an equation.
    """
    ranges = Inputs.read(inputs)
    ranges = Inputs.read(ranges.table()[: len(ranges.names)])  # a fixed input may vary here
    variances = read_runs(runs, ranges, [], []).groupby(ranges.names).var().dropna(how="all")
    if variances.empty:
        raise InputError(
            "No input is run more than once. Repeat each with the uncertain assumption changed."
        )
    return (variances.mean() ** 0.5).rename("discrepancy_sd").rename_axis("name")
