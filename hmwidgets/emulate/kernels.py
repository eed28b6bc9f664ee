"""Correlation functions (Jackson 2018, section 2.5.2).

Each takes coordinates z that are already divided by the correlation lengths, and r is the
distance between them. The Gaussian form is exp(-r^2), as in the thesis and in hmer.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats
from hmwidgets.emulate.settings import KERNELS
from hmwidgets.emulate.triangular import multiply


class Kernel(Protocol):
    """A correlation function and the derivatives that fitting needs."""

    def correlation(self, a: Floats, b: Floats) -> Floats:
        """Return the (len(a), len(b)) correlations."""

    def derivatives(
        self, z: Floats, axes: Floats, velocity: Floats, precision: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Return trace(P dR_j), shape (k,), and dR_j @ weights, shape (n, k).

        dR_j is the change in the correlation matrix as coordinate ``axes[j]`` of the points moves
        by ``velocity[:, j]``. ``precision`` is the lower triangle of P, and may be overwritten.
        """


def _squared_distances(a: Floats, b: Floats, times: float) -> Floats:
    """Return ``times * r^2`` from a single matrix product."""
    left = np.empty((len(a), a.shape[1] + 2), a.dtype)
    right = np.empty((a.shape[1] + 2, len(b)), a.dtype)
    left[:, :-2], left[:, -2], left[:, -1] = -2 * times * a, times, np.einsum("ij,ij->i", a, a)
    right[:-2], right[-2], right[-1] = b.T, np.einsum("ij,ij->i", b, b), times
    return left @ right


@njit(cache=True, nogil=True, fastmath=True)
def _negative_root(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = -np.sqrt(abs(values[i]))


@njit(cache=True, nogil=True, fastmath=True)
def _times_quadratic(values: Floats, minus_s: Floats, c: Floats) -> None:
    for i in range(len(values)):
        values[i] *= c[0] - minus_s[i] * (c[1] - minus_s[i] * c[2])


class Radial:
    """A correlation that depends on r alone, whose derivatives are then matrix products."""

    def slope(self, a: Floats, b: Floats) -> Floats:
        """Return the derivative of the correlations with respect to r^2."""
        raise NotImplementedError

    def derivatives(
        self, z: Floats, axes: Floats, velocity: Floats, precision: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        # dR_j = 2 slope * (z_i - z_k) * (t_i - t_k), expanded so that no n x n x d array is made.
        slope = self.slope(z, z)
        np.fill_diagonal(slope, 0.0)
        moved, t, (n, d), k = z[:, axes], velocity, z.shape, len(axes)
        terms = np.empty((n, 1 + d + 2 * k))
        terms[:, 0], terms[:, 1 : 1 + d], terms[:, 1 + d : -k] = 1.0, z, t
        terms[:, -k:] = both = moved * t

        def expanded(sums: Floats) -> Floats:
            crossed = t * sums[:, 1 + axes] + moved * sums[:, 1 + d : -k]
            return both * sums[:, :1] - crossed + sums[:, -k:]

        products = 2 * expanded(slope @ (terms * weights[:, None]))
        precision *= slope
        traces = 4 * expanded(multiply(precision, terms)).sum(axis=0)
        return traces, products


class Gaussian(Radial):
    """exp(-r^2), equation 2.5.27."""

    def correlation(self, a: Floats, b: Floats) -> Floats:
        exponent = _squared_distances(a, b, -1.0)
        return np.exp(exponent, out=exponent)

    def slope(self, a: Floats, b: Floats) -> Floats:
        correlation = self.correlation(a, b)
        return np.negative(correlation, out=correlation)


@dataclass(frozen=True)
class Matern(Radial):
    """(1 + s) exp(-s) for smoothness 3/2 and (1 + s + s^2/3) exp(-s) for 5/2 (2.5.30).

    s = 2 r sqrt(smoothness), so that a length means what it does in the Gaussian limit.
    """

    smoothness: float

    def _polynomial_times_exp(self, a: Floats, b: Floats, *coefficients: float) -> Floats:
        minus_s = _squared_distances(a, b, 4 * self.smoothness)
        _negative_root(minus_s.ravel())
        result = np.exp(minus_s)
        _times_quadratic(result.ravel(), minus_s.ravel(), np.array(coefficients, result.dtype))
        return result

    def correlation(self, a: Floats, b: Floats) -> Floats:
        return self._polynomial_times_exp(a, b, 1, 1, 1 / 3 if self.smoothness == 2.5 else 0)

    def slope(self, a: Floats, b: Floats) -> Floats:
        coefficients = (-5 / 3, -5 / 3, 0) if self.smoothness == 2.5 else (-3, 0, 0)
        return self._polynomial_times_exp(a, b, *coefficients)


@dataclass(frozen=True)
class PowerExponential:
    """exp(-sum_j |z_j - z'_j|^power), equation 2.5.29."""

    power: float

    def correlation(self, a: Floats, b: Floats) -> Floats:
        exponent = np.zeros((len(a), len(b)), a.dtype)
        for left, right in zip(a.T, b.T, strict=True):
            exponent -= np.abs(left[:, None] - right) ** self.power
        return np.exp(exponent)

    def derivatives(
        self, z: Floats, axes: Floats, velocity: Floats, precision: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        correlation, below = self.correlation(z, z), np.tril(precision, -1)
        traces, products = np.empty(len(axes)), np.empty_like(velocity)
        for j, axis in enumerate(axes):
            gap = z[:, axis, None] - z[:, axis]
            rate = np.divide(np.abs(gap) ** self.power, gap, out=np.zeros_like(gap), where=gap != 0)
            change = -self.power * correlation * rate * (velocity[:, j, None] - velocity[:, j])
            traces[j], products[:, j] = 2 * np.vdot(below, change), change @ weights
        return traces, products


def kernel_named(name: str, power: float) -> Kernel:
    """Return one of ``KERNELS``. Only the last uses ``power``."""
    kernels: tuple[Kernel, ...] = (Gaussian(), Matern(2.5), Matern(1.5), PowerExponential(power))
    return kernels[KERNELS.index(name)]
