"""The law of an emulator's errors on the latent scale: Student's t with four degrees of freedom.

Simulators are not Gaussian processes, and their emulators' errors have heavy tails. The law is
given by its mean and variance; its scale is sqrt(variance / 2).
"""

import numpy as np
from numba import njit
from scipy.special import stdtrit

from hmwidgets.arrays import Floats


def log_density(value: Floats, mean: Floats, variance: Floats) -> Floats:
    """Return the log density at ``value``."""
    peak = np.log(0.375) - np.log(variance / 2) / 2
    return peak - 2.5 * np.log1p((value - mean) ** 2 / (2 * variance))


def quantile(share: float | Floats, mean: Floats, variance: Floats) -> Floats:
    """Return the value below which ``share`` of the probability lies."""
    return mean + stdtrit(4, share) * np.sqrt(variance / 2)


def variance_factor(errors: Floats) -> Floats:
    """Return the maximum-likelihood variance of each column of errors, skipping NaN."""
    squares, count = np.nan_to_num(errors**2), np.maximum(np.isfinite(errors).sum(axis=0), 1)
    scale = squares.sum(axis=0) / count + 1e-100
    for _ in range(25):
        scale = (5 * squares / (4 + squares / scale)).sum(axis=0) / count + 1e-100
    return 2 * scale


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _beyond(t: float, variance: float) -> float:
    """Return P(error > t), in a form that keeps its precision far out in the tail."""
    root = np.sqrt(2 * variance + t * t)
    gap = 2 * variance / (root * (root + abs(t)))
    tail = gap * gap * (3 - gap) / 4
    return tail if t >= 0 else 1 - tail


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def chance_within(mean: Floats, variance: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return P(lower <= value <= upper), with a column for each pair of finite bounds."""
    chance = np.empty(mean.shape)
    for i in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            near, own = max(lower[j] - mean[i, j], mean[i, j] - upper[j]), variance[i, j]
            far = near + (upper[j] - lower[j])
            chance[i, j] = max(_beyond(near, own) - _beyond(far, own), 1e-300)
    for j in range(mean.shape[1]):
        # The difference above cancels where an interval is narrow: use the density there.
        if upper[j] - lower[j] < 1e-5:
            for i in range(mean.shape[0]):
                width = (upper[j] - lower[j]) * np.sqrt(2 / variance[i, j])
                if width < 1e-3:
                    miss = ((lower[j] + upper[j]) / 2 - mean[i, j]) ** 2 / (2 * variance[i, j])
                    chance[i, j] = max(0.375 * width * (1 + miss) ** -2.5, 1e-300)
    return chance
