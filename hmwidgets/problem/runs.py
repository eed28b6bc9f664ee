"""Tables of simulator runs, checked against the inputs' ranges."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError
from hmwidgets.problem.inputs import Inputs, outside_cube
from hmwidgets.problem.table import Source, Table
from hmwidgets.problem.targets import MOST_OUTPUTS

MOST_RUNS = 500_000
ROUNDING = 1e-3
"""A run within this share of a range beyond it is taken as rounded, not as outside."""


def outputs_in(table: Table, names: Sequence[str]) -> Floats:
    """Return outputs as an array, with NaN for each that failed."""
    if len(names) > MOST_OUTPUTS:
        raise InputError(
            f"{table.source} has {len(names):,} outputs; the limit is {MOST_OUTPUTS:,}."
        )
    y = table.numbers(names)
    y[~np.isfinite(y)] = np.nan
    return y


def unit_inputs(table: Table, inputs: Inputs) -> tuple[Floats, Floats]:
    """Return the runs' inputs, as given and on the unit cube, unless most lie outside it."""
    values = inputs.values_in(table)
    x = inputs.to_unit(values)
    outside = outside_cube(x, ROUNDING)
    if outside.any(axis=1).mean() > 0.5:
        j = int(outside.sum(axis=0).argmax())
        raise InputError(
            f"{table.source}: {outside.any(axis=1).sum()} of {len(x)} runs lie outside the input "
            f"ranges. {inputs.names[j]!r} goes from {values[:, j].min():g} to "
            f"{values[:, j].max():g}, but its range is {inputs.lower[j]:g} to {inputs.upper[j]:g}. "
            "Check that runs and ranges are in the same units."
        )
    inputs.require_on_scale(table, x)
    return values, x


def read_runs(
    source: Source, inputs: Inputs, required: Sequence[str], known: Sequence[str]
) -> pd.DataFrame:
    """Return the inputs and every numeric output. ``known`` outputs keep their spelling."""
    names = [*inputs.all_names, *known]
    table = Table.read(source, "runs", names).named(names)
    table.require_rows(MOST_RUNS)
    table.require(inputs.names, "the input ")
    table.require(required, "the target ")
    taken, expected = set(inputs.all_names), set(known)
    outputs = [
        name
        for name in table.cells.columns
        if name not in taken
        and not name.startswith("hmw:")
        and (name in expected or (name.isprintable() and table.is_numeric(name)))
    ]
    table = table.converted([n for n in (*inputs.all_names, *outputs) if n not in inputs.levels])
    given = inputs.labelled(unit_inputs(table, inputs)[0])
    return given.join(pd.DataFrame(outputs_in(table, outputs), columns=outputs))
