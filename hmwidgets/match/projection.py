"""Project points onto every pair of some of their coordinates."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints

_BLOCK = 4096


@njit(cache=True, nogil=True, error_model="numpy")
def _project(
    x: Floats, rows: Ints, values: Floats, frame: Floats, bins: int, lowest: bool, cells: Floats
) -> None:
    """Fill the lower triangle's panels from a row per coordinate. Their last bin is for outside."""
    n, side = len(frame), np.uint32(bins + 1)
    columns, lower, width = frame[:, 0].astype(np.intp), frame[:, 1], frame[:, 2] - frame[:, 1]
    bin_of = np.empty((n, _BLOCK), np.uint32)
    for start in range(0, len(rows), _BLOCK):
        block = values[start : start + _BLOCK]
        for i in range(n):
            along, low, per_bin = x[columns[i]], lower[i], bins / width[i]
            for k in range(len(block)):
                at = (along[rows[start + k]] - low) * per_bin
                bin_of[i, k] = min(int(at), bins - 1) if 0 <= at <= bins + 1e-9 else bins
        # One panel at a time, so that its cells stay in the processor's nearest cache.
        for i in range(n):
            for j in range(i + 1):
                panel, up, across = cells[i * (i + 1) // 2 + j], bin_of[i], bin_of[j]
                for k in range(len(block)):
                    cell = up[k] * side + across[k]
                    panel[cell] = min(panel[cell], block[k]) if lowest else panel[cell] + block[k]


@dataclass(frozen=True)
class Frame:
    """Some columns, each cut into ``bins`` between its limits.

    In a projection, [i, j, a, b] is bin a of the i-th column and bin b of the j-th. ``values``
    belong to the ``rows`` of x, or to all of them. It is quickest if x is stored column by column.
    """

    columns: Ints
    lower: Floats
    upper: Floats
    bins: int

    def _grids(self, x: Floats, values: Floats, rows: Ints | None, lowest: bool) -> Floats:
        n, bins = len(self.columns), self.bins
        i, j = np.tril_indices(n)
        panels = np.full((len(i), bins + 1, bins + 1), np.inf if lowest else 0.0)
        rows = np.arange(len(x)) if rows is None else rows
        if len(rows) != len(values):
            raise ValueError(f"There are {len(values)} values for {len(rows)} rows.")
        x, values = (np.require(part, float, ["C", "W"]) for part in (x.T, values))
        frame = np.ascontiguousarray(np.column_stack([self.columns, self.lower, self.upper]), float)
        _project(x, rows, values, frame, bins, lowest, panels.reshape(len(i), -1))
        grids = np.empty((n, n, bins, bins))
        grids[j, i], grids[i, j] = panels[:, :bins, :bins].mT, panels[:, :bins, :bins]
        return grids

    def sums(self, x: Floats, values: Floats, rows: Ints | None = None) -> Floats:
        """Return the sum of the values in each cell."""
        return self._grids(x, values, rows, False)

    def minima(self, x: Floats, values: Floats, rows: Ints | None = None) -> Floats:
        """Return the least value in each cell, or NaN where there is none."""
        grids = self._grids(x, values, rows, True)
        grids[grids == np.inf] = np.nan
        return grids


def marginals(sums: Floats) -> Floats:
    """Return each column's own histogram, from ``Frame.sums``."""
    return np.einsum("iiaa->ia", sums)


def spread_rows(weights: Floats, count: int) -> Ints:
    """Return ``count`` rows by systematic resampling. Heavy ones repeat."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
