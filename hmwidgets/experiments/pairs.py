"""The hot loop of the exact expected space cut out, for sets of experiments."""

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints

_NEGLIGIBLE = 1e-5


@njit(cache=True, nogil=True, fastmath=True)
def sum_over_pairs(base: Floats, additions: Floats, offsets: Ints, table: Floats) -> Floats:
    """Sum, over the pairs at each offset, the chance of surviving the base and each addition.

    Outputs have a row per point, twice around the circle, and are in steps of ``table``, which
    holds the chance at each distance.
    """
    n, last = len(base) // 2, len(table) - 1.0
    sums = np.zeros((len(offsets), additions.shape[1]))
    first, chance = np.empty(n, np.uint32), np.empty(n)
    for row in range(len(offsets)):
        offset, live = np.uint32(offsets[row]), n
        for k in range(n):
            first[k], chance[k] = k, 1.0
        for c in range(base.shape[1]):
            kept = np.uint32(0)
            for k in range(live):  # packs the pairs that are left, without a branch
                i = first[k]
                step = min(abs(base[i, c] - base[i + offset, c]) + 0.5, last)
                product = chance[k] * table[np.uint32(step)]
                first[kept], chance[kept] = i, product
                kept += np.uint32(product > _NEGLIGIBLE)
            live = int(kept)
        for k in range(live):
            i, product = first[k], chance[k]
            for c in range(additions.shape[1]):
                step = min(abs(additions[i, c] - additions[i + offset, c]) + 0.5, last)
                sums[row, c] += product * table[np.uint32(step)]
    return sums
