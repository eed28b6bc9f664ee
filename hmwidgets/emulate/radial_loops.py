"""The compiled loops of radial correlations. Points are columns here, so that loops vectorise."""

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats
from hmwidgets.emulate.elementary import IN_ORDER, exp_parts

_FARTHEST = 45.0  # products of smaller correlations would be subnormal, and slow


@njit(cache=True, nogil=True, fastmath=IN_ORDER, error_model="numpy")
def stretch(x: Floats, bends: Floats, rates: Floats) -> Floats:
    """Return rate (exp(a x) - 1) / a for each row's bend a, or rate x where a = 0."""
    z = np.empty(x.shape)
    for j in range(len(x)):
        bend, rate = bends[j] if abs(bends[j]) > 1e-30 else 1e-30, rates[j]
        for i in range(x.shape[1]):
            # Far outside the runs a bend would overflow, and nothing is correlated there anyway.
            power, rest = exp_parts(bend * min(max(x[j, i], -30.0), 30.0))
            z[j, i] = min(max((power * rest + (power - 1)) * (rate / bend), -1e3), 1e3)
    return z


@njit(cache=True, nogil=True, fastmath=IN_ORDER)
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
            power, rest = exp_parts(-min(s[k], _FARTHEST))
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
