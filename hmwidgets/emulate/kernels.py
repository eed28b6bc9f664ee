"""Correlation functions (Jackson 2018, section 2.5.2).

Each takes coordinates z that are already divided by the correlation lengths, and r is the
distance between them. The Gaussian form is exp(-r^2), as in the thesis and in hmer.
Points are rows, and are read without a copy if they are column-major.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy import ascontiguousarray as packed

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate import radial_loops


def coordinates(x: Floats, bends: Floats, rates: Floats) -> Floats:
    """Return z: each input bent to (exp(a x) - 1) / a by its bend a, and multiplied by its rate."""
    return radial_loops.stretch(packed(x.T), packed(bends, float), packed(rates, float)).T


class Kernel(Protocol):
    """A correlation function and the derivatives that fitting needs."""

    def correlation(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        """Return the (len(a), len(b)) correlations. ``out``, if given, is row-major."""

    def among(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the lower triangle of the correlations R, and a ``slope`` for ``derivatives``."""

    def derivatives(
        self,
        z: Floats,
        slope: Floats,
        axes: Ints,
        velocity: Floats,
        precision: Floats,
        weights: Floats,
    ) -> tuple[Floats, Floats]:
        """Return trace(P dR_j), shape (k,), and dR_j @ weights, shape (n, k).

        dR_j is the change in the correlation matrix as coordinate ``axes[j]`` of the points moves
        by ``velocity[:, j]``. ``precision`` is the lower triangle of P.
        """


@dataclass(frozen=True)
class Radial:
    """A polynomial in s, times exp(-s). s is the root of ``root_of`` r^2, or r^2 if that is 0.

    The second of the ``polynomials`` gives the derivative with respect to r^2.
    """

    root_of: float
    polynomials: Floats

    @classmethod
    def matern(cls, *coefficients: float) -> Radial:
        """Return the Matern form (2.5.30) whose smoothness is the polynomial's degree + 1/2.

        s = 2 r sqrt(smoothness), so that a length means what it does in the Gaussian limit.
        """
        smoothness, value = len(coefficients) - 0.5, np.append(coefficients, np.zeros(6))
        slope = 2 * smoothness * (np.arange(2, 7) * value[2:7] - value[1:6])
        return cls(4 * smoothness, np.array([value[:5], slope]))

    def _filled(self, a: Floats, b: Floats, which: slice, upper: bool, out: Floats) -> Floats:
        columns = packed(a.T, float), packed(b.T, float)
        radial_loops.polynomials_times_exp(
            *columns, self.root_of, self.polynomials[which], upper, out
        )
        return out

    def correlation(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        out = np.empty((len(a), len(b))) if out is None else out
        return self._filled(a, b, slice(1), False, out[None])[0]

    def slope(self, a: Floats, b: Floats) -> Floats:
        """Return the derivative of the correlations with respect to r^2."""
        return self._filled(a, b, slice(1, 2), False, np.empty((1, len(a), len(b))))[0]

    def among(self, z: Floats) -> tuple[Floats, Floats]:
        both = self._filled(z, z, slice(2), True, np.empty((2, len(z), len(z))))
        return both[0].T, both[1].T

    def derivatives(
        self,
        z: Floats,
        slope: Floats,
        axes: Ints,
        velocity: Floats,
        precision: Floats,
        weights: Floats,
    ) -> tuple[Floats, Floats]:
        parts = z.T[axes], velocity.T, slope.T, precision.T, weights
        traces, products = radial_loops.changes(*map(packed, parts))
        return traces, products.T


@dataclass(frozen=True)
class PowerExponential:
    """exp(-sum_j |z_j - z'_j|^power), equation 2.5.29."""

    power: float

    def correlation(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        exponent = np.zeros((len(a), len(b)))
        for left, right in zip(a.T, b.T, strict=True):
            exponent -= np.abs(left[:, None] - right) ** self.power
        return np.exp(exponent, out=out)

    def among(self, z: Floats) -> tuple[Floats, Floats]:
        correlation = self.correlation(z, z)
        return correlation, -self.power * correlation

    def derivatives(
        self,
        z: Floats,
        slope: Floats,
        axes: Ints,
        velocity: Floats,
        precision: Floats,
        weights: Floats,
    ) -> tuple[Floats, Floats]:
        below = np.tril(precision, -1)
        traces, products = np.empty(len(axes)), np.empty_like(velocity)
        for j, axis in enumerate(axes):
            gap = z[:, axis, None] - z[:, axis]
            rate = np.divide(np.abs(gap) ** self.power, gap, out=np.zeros_like(gap), where=gap != 0)
            change = slope * rate * (velocity[:, j, None] - velocity[:, j])
            traces[j], products[:, j] = 2 * np.vdot(below, change), change @ weights
        return traces, products


GAUSSIAN = Radial(0.0, np.array([[1.0, 0, 0, 0, 0], [-1, 0, 0, 0, 0]]))
"""exp(-r^2), equation 2.5.27."""

_RADIAL = {
    "gaussian": GAUSSIAN,
    "matern92": Radial.matern(1, 1, 3 / 7, 2 / 21, 1 / 105),
    "matern52": Radial.matern(1, 1, 1 / 3),
    "matern32": Radial.matern(1, 1),
}


def kernel_named(name: str, power: float) -> Kernel:
    """Return one of ``KERNELS``. Only the last uses ``power``."""
    return PowerExponential(power) if name == "power-exponential" else _RADIAL[name]
