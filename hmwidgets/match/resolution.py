"""How much of the inputs' variance a history match has resolved (Jackson 2018, section 4.6.2).

``before`` and ``after`` are covariance matrices of the same inputs. Either may be a stack of them.
"""

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.errors import require_choice

MEASURES = ("determinant", "mean", "trace")


def covariance(x: Floats, weights: Floats | None = None) -> Floats:
    """Return the covariance of the points' own distribution: the divisor is the total weight."""
    shares = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
    centred = x - shares @ x
    centred *= np.sqrt(shares)[:, None]
    return centred.T @ centred


def box_covariance(d: int) -> Floats:
    """Return the covariance of points uniform on the unit cube."""
    return np.eye(d) / 12


def _variances(matrix: Floats) -> Floats:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def each_resolution(before: Floats, after: Floats) -> Floats:
    """Return 1 - variance after / variance before, for each input alone."""
    return 1 - _variances(after) / _variances(before)


def resolution(
    before: Floats, after: Floats, measure: str = "determinant", weights: Floats | None = None
) -> Floats:
    """Return the resolution of all the inputs together: 0 is nothing learnt, and 1 everything.

    "determinant" is 1 - det(after) / det(before) (4.6.25). "mean" averages the inputs' own
    resolutions, with ``weights`` (4.6.26). "trace" averages over canonical directions (4.6.27).
    """
    require_choice("The measure", measure, MEASURES)
    if measure == "mean":
        return np.asarray(np.average(each_resolution(before, after), axis=-1, weights=weights))
    if measure == "trace":
        return 1 - _variances(np.linalg.inv(before) @ after).mean(axis=-1)
    return -np.expm1(np.linalg.slogdet(after)[1] - np.linalg.slogdet(before)[1])


def squared_correlation(matrix: Floats) -> Floats:
    """Return how far each pair is constrained beyond its two inputs alone (4.6.28)."""
    scale = np.outer(*[_variances(matrix)] * 2)
    squares = np.divide(matrix**2, scale, out=np.zeros_like(scale), where=scale > 0)
    np.fill_diagonal(squares, 0.0)
    return squares


def pair_resolution(before: Floats, after: Floats) -> Floats:
    """Return 4.6.25 for each pair of inputs, and on the diagonal for each alone."""
    left = 1 - each_resolution(before, after)
    joint = (1 - squared_correlation(after)) / (1 - squared_correlation(before))
    pairs = 1 - np.outer(left, left) * joint
    np.fill_diagonal(pairs, 1 - left)
    return pairs
