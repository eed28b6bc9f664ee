"""Designs that spread runs evenly: over the whole cube, or over a sample of a region."""

import numpy as np
from scipy.spatial.distance import cdist
lazy from scipy.stats import qmc

from hmwidgets.arrays import Floats, Ints


def latin_hypercube(n: int, d: int, rng: np.random.Generator) -> Floats:
    """Return a maximin Latin hypercube (Jackson 2018, section 2.5.8).

    A point of the closest pair swaps one coordinate with another point whenever that leaves both
    further from all others than the pair was.
    """
    x = qmc.LatinHypercube(d, rng=rng).random(n)
    if not 2 < n <= 3000:
        return x
    gaps = cdist(x, x, "sqeuclidean")
    np.fill_diagonal(gaps, np.inf)
    nearest = gaps.min(axis=1)
    for _ in range(3000):
        pair = int(nearest.argmin())
        rows = [(pair, int(gaps[pair].argmin()))[rng.integers(2)], int(rng.integers(n))]
        trial, axis = x[rows], rng.integers(d)
        trial[:, axis] = trial[::-1, axis]
        new = cdist(trial, x, "sqeuclidean")
        new[:, rows] = gaps[np.ix_(rows, rows)]
        if rows[0] != rows[1] and new.min() > nearest[pair]:
            orphans = np.flatnonzero((gaps[rows] == nearest).any(axis=0))
            x[rows], gaps[rows], gaps[:, rows] = trial, new, new.T
            nearest = np.minimum(nearest, new.min(axis=0))
            nearest[[*orphans, *rows]] = gaps[[*orphans, *rows]].min(axis=1)
    return x


def candidates_needed(n: int, d: int) -> int:
    """Return how many uniform points to choose n from.

    In many dimensions the points furthest apart are all at the rim, so there the choice is small.
    """
    return int(min(n * np.clip(40 / d, 1.3, 20), n + 10_000))


def spread_out(candidates: Floats, n: int, existing: Floats) -> Ints:
    """Choose n candidates in turn, each the furthest from those chosen and from earlier runs."""
    scale = np.maximum(candidates.std(axis=0), 1e-300)
    z, nearest = candidates / scale, np.full(len(candidates), np.inf)
    for start in range(0, len(existing), 500):
        gaps = cdist(z, existing[start : start + 500] / scale, "sqeuclidean")
        nearest = np.minimum(nearest, gaps.min(axis=1))
    chosen = np.empty(n, np.intp)
    for k in range(n):
        chosen[k] = nearest.argmax()
        nearest = np.minimum(nearest, cdist(z[chosen[[k]]], z, "sqeuclidean")[0])
        nearest[chosen[k]] = -1
    return chosen
