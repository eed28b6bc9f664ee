"""Polynomial trends, and their stepwise choice (Jackson 2018, sections 2.5.5 and 4.5.3).

A term is a pair of input indices, where -1 stands for the number one: (-1, -1) is the constant,
(-1, j) is x_j and (j, k) is x_j x_k.
"""

from itertools import combinations_with_replacement

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.settings import TRENDS


def polynomial(inputs: Ints, order: int) -> Ints:
    """Return all terms in these inputs up to ``order``, which is 0, 1 or 2."""
    terms = [(-1, -1)]
    if order >= 1:
        terms += [(-1, j) for j in inputs]
    if order >= 2:
        terms += list(combinations_with_replacement(inputs, 2))
    return np.array(terms, np.intp)


@njit(cache=True, nogil=True)
def _products(x: Floats, terms: Ints) -> Floats:
    result = np.empty((len(terms), x.shape[1]))
    for t in range(len(terms)):
        j, k = terms[t, 0], terms[t, 1]
        for i in range(x.shape[1]):
            result[t, i] = (x[j, i] if j >= 0 else 1.0) * (x[k, i] if k >= 0 else 1.0)
    return result


def regressors(x: Floats, terms: Ints) -> Floats:
    """Return the (len(x), len(terms)) design matrix."""
    return _products(np.ascontiguousarray(x.T, float), np.ascontiguousarray(terms, np.intp)).T


def stepwise(x: Floats, y: Floats, candidates: Ints, start: int, penalty: float) -> Ints:
    """Add or drop one term at a time while n log(RSS) + penalty x terms falls.

    The search begins with the first ``start`` candidates and never drops the first. It sweeps the
    matrix of cross products, which prices every possible step at once.
    """
    n, count = len(y), len(candidates)
    columns = np.column_stack([regressors(x, candidates), y])
    swept = columns.T @ columns
    original = swept.diagonal().copy()
    chosen = np.zeros(count, bool)

    def sweep(k: int) -> None:
        pivot, column = swept[k, k], swept[:, k].copy()
        swept[:] -= np.outer(column, column / pivot)
        swept[k], swept[:, k] = column / abs(pivot), column / abs(pivot)
        swept[k, k], chosen[k] = -1 / pivot, not chosen[k]

    for k in range(start):
        if swept[k, k] > 1e-10 * original[k]:
            sweep(k)
    floor = 1e-13 * original[-1] + 1e-300
    while True:
        pivots = swept.diagonal()[:-1]
        usable = chosen | ((pivots > 1e-10 * original[:-1]) & (chosen.sum() < (n - 1) // 2))
        usable[0] = False
        rss = swept[-1, -1] - swept[-1, :-1] ** 2 / np.where(usable, pivots, np.inf)
        fit = n * np.log(np.maximum(rss, floor) / max(swept[-1, -1], floor))
        change = np.where(usable, fit + np.where(chosen, -penalty, penalty), np.inf)
        if change.min() > -1e-9:
            return candidates[chosen]
        sweep(int(change.argmin()))


def active_inputs(x: Floats, y: Floats, criterion: str) -> Ints:
    """Return the inputs of the first-order model that ``criterion``, aic or bic, chooses."""
    first_order = polynomial(np.arange(x.shape[1]), 1)
    return stepwise(x, y, first_order, 1, _penalty(criterion, len(y)))[1:, 1]


def _penalty(criterion: str, n: int) -> float:
    return 2.0 if criterion == "aic" else float(np.log(n))


def trend_terms(name: str, x: Floats, y: Floats, inputs: Ints) -> Ints:
    """Return the terms of one of ``TRENDS`` in the given inputs."""
    if name == "zero":
        return np.empty((0, 2), np.intp)
    if name in ("aic", "bic"):
        return stepwise(x, y, polynomial(inputs, 2), 1, _penalty(name, len(y)))
    return polynomial(inputs, TRENDS.index(name) - 1)
