"""A mixture of normals fitted to a sample, and moves that leave that mixture unchanged."""

from typing import NamedTuple

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats


class Mixture(NamedTuple):
    """Weights (k,), means (k, d), and each covariance's lower Cholesky root and its inverse."""

    weights: Floats
    means: Floats
    roots: Floats
    whiteners: Floats


def _root(z: Floats) -> Floats:
    covariance = np.atleast_2d(np.cov(z.T, bias=True))
    ridge = 1e-12 * covariance.diagonal() + 1e-30
    return np.linalg.cholesky(covariance + np.diag(ridge))


def _fit_quality(z: Floats, total: int) -> float:
    """Return the log likelihood of one normal component, less its BIC penalty."""
    n, d = z.shape
    spread = np.log(_root(z).diagonal()).sum()
    return float(n * (np.log(n / total) - spread) - (d + 1) * (d + 2) / 4 * np.log(total))


def _halve(z: Floats) -> Floats:
    """Return which side of the best cut across the principal axis each point lies on."""
    centred = z - z.mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    ordered, count = np.sort(along), np.arange(1, len(z))
    between = np.cumsum(ordered)[:-1] ** 2 / (count * (len(z) - count))
    return along <= ordered[between.argmax()]


def _clusters(z: Floats, total: int, depth: int) -> tuple[float, list[Floats]]:
    """Split all the way down and keep the splits that pay: a ring gains little from the first."""
    whole, fewest = _fit_quality(z, total), 3 * z.shape[1] + 3
    if depth == 0 or len(z) < 4 * fewest:
        return whole, [z]
    side = _halve(z)
    if min(side.sum(), (~side).sum()) < fewest:
        return whole, [z]
    (left, a), (right, b) = (_clusters(part, total, depth - 1) for part in (z[side], z[~side]))
    return (left + right, a + b) if left + right > whole else (whole, [z])


def fit_mixture(z: Floats) -> Mixture:
    """Fit distinct points. With too few to give a covariance, return the standard normal."""
    n, d = z.shape
    if n < d + 3:
        return Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None], np.eye(d)[None])
    parts = _clusters(z, n, depth=int(np.clip(9 - np.log2(d + 1) * 1.4, 2, 6)))[1]
    weights = np.array([len(part) / n for part in parts])
    if len(parts) > 1:
        # One component over everything covers what the others miss.
        parts, weights = [*parts, z], np.append(0.97 * weights, 0.03)
    roots = np.stack([_root(part) for part in parts])
    means = np.stack([part.mean(axis=0) for part in parts])
    return Mixture(weights, means, roots, np.linalg.inv(roots))


@njit(cache=True, nogil=True, fastmath=True)
def _log_ratio(z: Floats, mixture: Mixture, offsets: Floats, white: Floats, share: Floats) -> float:
    """Return log(standard normal / mixture) at z; fill its whitened forms and responsibilities."""
    _, means, _, whiteners = mixture
    for k in range(len(means)):
        total = 0.0
        for i in range(len(z)):
            value = 0.0
            for j in range(len(z)):
                value += whiteners[k, i, j] * (z[j] - means[k, j])
            white[k, i] = value
            total += value * value
        share[k] = offsets[k] - total / 2
    peak, total, norm = share.max(), 0.0, 0.0
    for k in range(len(means)):
        share[k] = np.exp(max(share[k] - peak, -60.0))
        total += share[k]
    for k in range(len(means)):
        share[k] /= total
    for i in range(len(z)):
        norm += z[i] * z[i]
    return -norm / 2 - peak - np.log(total)


@njit(cache=True, nogil=True)
def _pick(chances: Floats, uniform: float) -> int:
    for k in range(len(chances) - 1):
        uniform -= chances[k]
        if uniform < 0:
            return k
    return len(chances) - 1


@njit(cache=True, nogil=True, fastmath=True)
def propose(
    z: Floats, mixture: Mixture, steps: Floats, noise: Floats, uniforms: Floats, jump_chance: float
) -> tuple[Floats, Floats]:
    """Return a proposal for each point, and whether it passes the Metropolis test.

    A point picks a component by its responsibility and takes a Crank-Nicolson step in that
    component's whitened coordinates. It may then come out of another component, which is how
    points cross between separate pieces. All this is reversible under the mixture, so the test
    leaves the standard normal unchanged.
    """
    weights, means, roots, _ = mixture
    n, d = z.shape
    offsets = np.log(weights)
    for k in range(len(weights)):
        offsets[k] -= np.log(np.diag(roots[k])).sum()
    moved, passed = np.empty_like(z), np.empty(n, np.bool_)
    white, share, shaken = np.empty_like(means), np.empty_like(weights), np.empty(d)
    for p in range(n):
        before = _log_ratio(z[p], mixture, offsets, white, share)
        k = _pick(share, uniforms[p, 0])
        keep = np.sqrt(1 - steps[p] ** 2)
        for i in range(d):
            shaken[i] = keep * white[k, i] + steps[p] * noise[p, i]
        if uniforms[p, 1] < jump_chance:
            k = _pick(weights, uniforms[p, 1] / jump_chance)
        for i in range(d):
            value = means[k, i]
            for j in range(d):
                value += roots[k, i, j] * shaken[j]
            moved[p, i] = value
        gain = _log_ratio(moved[p], mixture, offsets, white, share) - before
        passed[p] = gain >= 0 or uniforms[p, 2] < np.exp(gain)
    return moved, passed
