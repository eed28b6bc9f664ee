"""Project weighted points onto every pair of coordinates."""

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints


@njit(cache=True, nogil=True)
def _project(x: Floats, values: Floats, grids: Floats, lowest: bool) -> None:
    n, bins = grids.shape[0], grids.shape[2]
    cell = np.empty(n, np.intp)
    for point in range(len(x)):
        for i in range(n):
            cell[i] = min(int(x[point, i] * bins), bins - 1) if 0 <= x[point, i] <= 1 else -1
        value = values[point]
        for i in range(n):
            if cell[i] >= 0:
                for j in range(i + 1):
                    if cell[j] >= 0:
                        held = grids[i, j, cell[i], cell[j]]
                        grids[i, j, cell[i], cell[j]] = min(held, value) if lowest else held + value


def _grids(x: Floats, values: Floats, bins: int, lowest: bool) -> Floats:
    n = x.shape[1]
    grids = np.full((n, n, bins, bins), np.inf if lowest else 0.0)
    _project(np.ascontiguousarray(x, float), np.ascontiguousarray(values, float), grids, lowest)
    i, j = np.triu_indices(n, 1)
    grids[i, j] = grids[j, i].transpose(0, 2, 1)
    return grids


def pair_sums(x: Floats, weights: Floats, bins: int) -> Floats:
    """Return the weight in each cell: [i, j, a, b] is bin a of x_i and bin b of x_j, on [0, 1]."""
    return _grids(x, weights, bins, False)


def pair_minima(x: Floats, values: Floats, bins: int) -> Floats:
    """Return the least value in each cell, laid out as by ``pair_sums``; NaN where there is none."""
    grids = _grids(x, values, bins, True)
    return np.where(grids == np.inf, np.nan, grids)


def marginals(sums: Floats) -> Floats:
    """Return each coordinate's own histogram, from ``pair_sums``."""
    return np.einsum("iiaa->ia", sums)


def spread_rows(weights: Floats, count: int) -> Ints:
    """Return ``count`` rows by systematic resampling. Heavy ones repeat."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
