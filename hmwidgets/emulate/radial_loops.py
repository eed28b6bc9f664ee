"""The compiled loops of radial correlations. Points are columns here, so that loops vectorise."""

from math import factorial

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats

# Every liberty but reordering sums, which would undo the rounding in ``_exp_parts``.
_IN_ORDER = {"contract", "nnan", "ninf", "nsz"}
_ROUNDER = 1.5 * 2.0**52 + 1023
_LOG_2, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10
_FARTHEST = 45.0  # products of smaller correlations would be subnormal, and slow
_TAYLOR = tuple(1 / factorial(k) for k in range(1, 13))


@njit(cache=True, fastmath=_IN_ORDER)
def _exp_parts(x: float) -> tuple[float, float]:
    """Return p and q with exp(x) = p (1 + q), for |x| < 700.

    A call to the C library would keep a loop from vectorising, as NumPy's is without AVX-512.
    """
    shifted = x * (1 / np.log(2.0)) + _ROUNDER
    whole = shifted - _ROUNDER
    r, c = x - whole * _LOG_2 - whole * _LOG_2_REST, _TAYLOR
    # In three parts, which the processor works on at once.
    r2 = r * r
    first = c[0] + r * c[1] + r2 * (c[2] + r * c[3])
    second = c[4] + r * c[5] + r2 * (c[6] + r * c[7])
    third = c[8] + r * c[9] + r2 * (c[10] + r * c[11])
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return power, r * (first + r2 * r2 * (second + r2 * r2 * third))


@njit(cache=True, nogil=True, fastmath=_IN_ORDER, error_model="numpy")
def stretch(x: Floats, bends: Floats, rates: Floats) -> Floats:
    """Return rate (exp(a x) - 1) / a for each row's bend a, or rate x where a = 0."""
    z = np.empty(x.shape)
    for j in range(len(x)):
        bend, rate = bends[j] if abs(bends[j]) > 1e-30 else 1e-30, rates[j]
        for i in range(x.shape[1]):
            # Far outside the runs a bend would overflow, and nothing is correlated there anyway.
            power, rest = _exp_parts(bend * min(max(x[j, i], -30.0), 30.0))
            z[j, i] = min(max((power * rest + (power - 1)) * (rate / bend), -1e3), 1e3)
    return z


@njit(cache=True, nogil=True, fastmath=_IN_ORDER)
def polynomials_times_exp(
    a: Floats, b: Floats, root_of: float, polynomials: Floats, upper: bool, out: Floats
) -> None:
    """Set out[c, i, k] to quartic c of s, times exp(-s), for the points a[:, i] and b[:, k].

    s is the root of ``root_of`` r^2, or r^2 if that is 0. With ``upper``, k < i is left out.
    """
    d, count = b.shape
    s, decay = np.empty(count), np.empty(count)
    for i in range(a.shape[1]):
        # Unsigned indices need no test for wrapping round.
        span = range(np.uintp(upper * i), np.uintp(count))
        for k in span:
            s[k] = 0.0
        for j in range(0, d - 3, 4):
            p, q, u, v = a[j, i], a[j + 1, i], a[j + 2, i], a[j + 3, i]
            for k in span:
                pair = s[k] + (b[j, k] - p) ** 2 + (b[j + 1, k] - q) ** 2
                s[k] = pair + (b[j + 2, k] - u) ** 2 + (b[j + 3, k] - v) ** 2
        for j in range(d - d % 4, d):
            p = a[j, i]
            for k in span:
                s[k] += (b[j, k] - p) ** 2
        if root_of:
            for k in span:
                s[k] = np.sqrt(root_of * s[k])
        for k in span:
            power, rest = _exp_parts(-min(s[k], _FARTHEST))
            decay[k] = power * rest + power
        for c in range(len(polynomials)):
            w = polynomials[c]
            w0, w1, w2, w3, w4 = w[0], w[1], w[2], w[3], w[4]
            for k in span:
                t = min(s[k], _FARTHEST)
                out[c, i, k] = decay[k] * (w0 + t * (w1 + t * (w2 + t * (w3 + t * w4))))


@njit(cache=True, nogil=True, fastmath=True)
def changes(
    z: Floats, velocity: Floats, slope: Floats, precision: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return trace(P dR_j) and dR_j @ weights, from the upper triangles of ``slope`` and P.

    dR_j[i, k] = 2 slope[i, k] (z[j, i] - z[j, k]) (velocity[j, i] - velocity[j, k]).
    """
    count, n = z.shape
    traces, products = np.zeros(count), np.zeros((count, n))
    for i in range(n):
        for j in range(count):
            here, pace, weight, trace, product = z[j, i], velocity[j, i], weights[i], 0.0, 0.0
            for k in range(np.uintp(i + 1), np.uintp(n)):
                change = slope[i, k] * (here - z[j, k]) * (pace - velocity[j, k])
                trace += precision[i, k] * change
                product += weights[k] * change
                products[j, k] += 2 * weight * change
            traces[j] += 4 * trace
            products[j, i] += 2 * product
    return traces, products
