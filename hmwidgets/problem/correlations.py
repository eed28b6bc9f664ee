"""Correlated errors, given as columns of the targets table such as ``error_corr[nS]``."""

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_choice, require_count
from hmwidgets.problem.table import Table

CORRELATIONS = ("error_corr[", "discrepancy_corr[")
_MOST_TARGETS = 1000


def _matrix(table: Table, columns: list[str], prefix: str) -> Floats:
    names = table.names()
    given = np.full((len(names), len(names)), np.nan)
    for column in (column for column in columns if column.startswith(prefix)):
        other = column.removeprefix(prefix).removesuffix("]")
        require_choice(f"{table.source}: the target in the heading {column!r}", other, names)
        given[:, names.index(other)] = table.numbers([column])[:, 0]
    matrix = np.nan_to_num(np.fmax(given, given.T)) + np.diag(np.isnan(given.diagonal()))
    one_sided = (np.abs(given - given.T) > 1e-6).any() or (matrix.diagonal() != 1).any()
    if one_sided or np.linalg.eigvalsh(matrix)[0] < -1e-9:
        raise InputError(
            f"{table.source}: the columns {prefix}...] are not a correlation matrix. It must be "
            "symmetric and positive semidefinite, with 1 or nothing on its diagonal."
        )
    return matrix


def read_correlations(table: Table, columns: list[str]) -> tuple[Floats, Floats] | None:
    """Return the correlations of measurement errors and of discrepancies. Empty cells are 0."""
    if not columns:
        return None
    require_count("The number of targets with correlations", len(table.cells), 1, _MOST_TARGETS)
    return _matrix(table, columns, CORRELATIONS[0]), _matrix(table, columns, CORRELATIONS[1])
