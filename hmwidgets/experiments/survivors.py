"""Sums over the points that survive each of many observations.

A point survives the observations in one interval. So a sweep through the observations in order
meets each point twice, and the survivors of a whole set of experiments are an AND of bit sets.
"""

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints

ALONE, AMONG, NARROW = range(3)
_ONE = np.uint64(1)


@njit(cache=True, nogil=True, inline="always")
def _bits_in(word: np.uint64) -> int:
    count = 0
    while word:  # the compiler turns this loop into one instruction
        word &= word - _ONE
        count += 1
    return count


@njit(cache=True, nogil=True, fastmath=True)
def sweep(
    lower: Floats,
    lower_order: Ints,
    upper: Floats,
    upper_order: Ints,
    z: Floats,
    z_order: Ints,
    features: Floats,
    alive: Floats,
    mode: int,
) -> Floats:
    """Return, for each candidate and observation, the count of survivors and their features' sums.

    Point j survives observation k of candidate c if lower[c, j] <= z[c, k] <= upper[c, j].
    ``alive`` has a bit set of points for each k. In mode ALONE it is ignored, AMONG counts only its
    points, and NARROW clears from it those that do not survive.
    """
    n, width = features.shape
    sums = np.zeros((len(z), z.shape[1], 1 + width))
    for c in range(len(z)):
        inside, running = np.zeros(alive.shape[1], np.uint64), np.zeros(width)
        entered = left = 0
        for k in z_order[c]:
            while left < n:
                if entered < n and lower[c, lower_order[c, entered]] <= z[c, k]:
                    j, sign = lower_order[c, entered], 1.0
                    entered += 1
                elif upper[c, upper_order[c, left]] < z[c, k]:
                    j, sign = upper_order[c, left], -1.0
                    left += 1
                else:
                    break
                if mode == ALONE:
                    for f in range(width):
                        running[f] += sign * features[j, f]
                else:
                    inside[j >> 6] ^= _ONE << np.uint64(j & 63)
            count = 0
            if mode == ALONE:
                count = entered - left
            elif mode == NARROW:
                for w in range(len(inside)):
                    alive[k, w] &= inside[w]
            else:
                for w in range(len(inside)):
                    count += _bits_in(alive[k, w] & inside[w])
                running[:] = 0
                for w in range(len(inside) if width else 0):
                    word = alive[k, w] & inside[w]
                    while word:
                        j = 64 * w + _bits_in(~word & (word - _ONE))  # the lowest bit that is set
                        word &= word - _ONE
                        for f in range(width):
                            running[f] += features[j, f]
            sums[c, k, 0] = count
            for f in range(width):
                sums[c, k, 1 + f] = running[f]
    return sums


@njit(cache=True, nogil=True, error_model="numpy")
def determinants(sums: Floats, size: int) -> Floats:
    """Return det Var from a count, ``size`` sums and the lower triangle of the sums of products.

    The scatter matrix of m normal points has an expected determinant of det Var times
    (m - 1)(m - 2)...(m - size), which is therefore the divisor. With too few points it is NaN.
    """
    result, scatter = np.full(sums.shape[:2], np.nan), np.empty((size, size))
    for c in range(sums.shape[0]):
        for k in range(sums.shape[1]):
            count, place, product = sums[c, k, 0], 1 + size, 1.0
            if count <= size:
                continue
            for i in range(size):  # Cholesky, a row at a time
                for j in range(i + 1):
                    entry = sums[c, k, place] - sums[c, k, 1 + i] * sums[c, k, 1 + j] / count
                    place += 1
                    for m in range(j):
                        entry -= scatter[i, m] * scatter[j, m]
                    scatter[i, j] = entry / scatter[j, j] if j < i else np.sqrt(max(entry, 0.0))
                product *= scatter[i, i] ** 2 / (count - 1 - i)
                if product == 0:
                    break
            result[c, k] = product
    return result
