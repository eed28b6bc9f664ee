"""The likelihood of a process's hyperparameters (Jackson 2018, section 2.5.5).

The variance, the trend and the output warp are profiled out. What remains is a vector of log
rates, input bends and the log nugget. Its curvature is taken as the average information
(Gilmour, Thompson and Cullis 1995), which costs no more than the gradient does.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats
from hmwidgets.emulate import student, triangular
from hmwidgets.emulate.kernels import Kernel, coordinates
from hmwidgets.emulate.warp import best_weights

_PROBES = 48


class Whitening(NamedTuple):
    """The runs' coordinates, the kernel's slope, the Cholesky factor and the whitened trend."""

    z: Floats
    slope: Floats
    factor: Floats
    trend_basis: Floats


class Point(NamedTuple):
    """Hyperparameters, minus their log likelihood, and the by-products of working it out."""

    parameters: Floats
    value: float
    warp_weights: Floats
    variance: float
    whitening: Whitening
    residual: Floats


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _orthogonalise(rows: Floats, count: int) -> float:
    """Make the first rows orthonormal, and the rest orthogonal to them. Return their log volume."""
    volume = 0.0
    for j in range(count):
        size = 1.0
        for k in range(j, len(rows)):
            overlap = 0.0
            for i in range(rows.shape[1]):
                overlap += rows[j, i] * rows[k, i]
            if k == j:
                size = np.sqrt(overlap)
                for i in range(rows.shape[1]):
                    rows[j, i] /= size
            else:
                for i in range(rows.shape[1]):
                    rows[k, i] -= overlap * rows[j, i]
        volume += np.log(size)
    return volume


@lru_cache(8)
def _probes(n: int) -> Floats:
    """Return a few columns E, for which E E' is the identity but for scattered random signs.

    A trace taken through them needs no inverse. It is exact for up to ``_PROBES`` runs, and
    otherwise moves an estimate by about a seventh of its standard error.
    """
    probes = np.zeros((n, min(n, _PROBES)), order="F")
    probes[np.arange(n), np.arange(n) % _PROBES] = np.random.default_rng(0).choice([-1, 1], n)
    return probes


@dataclass(frozen=True)
class Likelihood:
    """Minus the log likelihood of runs at ``x``, less a constant.

    ``values`` and ``slopes`` are the warp's terms at the runs. ``groups`` is a 0/1 matrix that
    gives each input its rate. The parameters are one log rate per group, one bend per input if
    ``bending``, and the log nugget. A ``variance`` that is given is not estimated.
    """

    x: Floats
    values: Floats
    slopes: Floats
    regressors: Floats
    kernel: Kernel
    groups: Floats
    bending: bool
    restricted: bool = True
    variance: float | None = None

    @property
    def freedom(self) -> int:
        return len(self.x) - self.restricted * self.regressors.shape[1]

    def unpack(self, parameters: Floats) -> tuple[Floats, Floats, float]:
        """Return each input's rate, each input's bend, and the nugget."""
        count = self.groups.shape[1]
        bends = parameters[count:-1] if self.bending else np.zeros(self.x.shape[1])
        return self.groups @ np.exp(parameters[:count]), bends, float(np.exp(parameters[-1]))

    @cached_property
    def _columns(self) -> Floats:
        return np.hstack([self.regressors, self.values]).copy("F")

    def _factorised(self, parameters: Floats) -> tuple[Floats, ...]:
        rates, bends, nugget = self.unpack(parameters)
        z = coordinates(self.x, bends, rates)
        correlation, slope = self.kernel.among(z)
        np.fill_diagonal(correlation, 1 + nugget)
        return z, slope, triangular.factorise(correlation)

    def whitened(
        self, parameters: Floats, known: Whitening | None = None
    ) -> tuple[Whitening, Floats, float]:
        """Return the whitening, the residuals and the log determinants / 2.

        A ``known`` whitening, by the same correlations, saves factorising them again.
        """
        z, slope, factor = known[:3] if known else self._factorised(parameters)
        count = self.regressors.shape[1]
        white = triangular.solve(factor, self._columns.copy("F"))
        of_trend = self.restricted * _orthogonalise(white.T, count)
        determinants = float(np.log(factor.diagonal()).sum() + of_trend)
        return Whitening(z, slope, factor, white[:, :count]), white[:, count:], determinants

    def at(
        self,
        parameters: Floats,
        warp_weights: Floats,
        warp_steps: int = 2,
        known: Whitening | None = None,
    ) -> Point:
        """Evaluate, after improving the warp from ``warp_weights``."""
        whitening, residuals, value = self.whitened(parameters, known)
        if len(warp_weights) > 1 and warp_steps:
            warp_weights = best_weights(residuals, self.slopes, warp_weights, warp_steps)
        residual, freedom = residuals @ warp_weights, self.freedom
        squares = max(float(residual @ residual), 1e-300)
        variance = self.variance or squares / freedom
        value += (freedom * np.log(variance) + squares / variance) / 2
        value -= freedom * np.log(self.slopes @ warp_weights).sum() / len(residual)
        return Point(parameters, value, warp_weights, variance, whitening, residual)

    def held_out_score(self, point: Point) -> float:
        """Return minus the log density of each run given the others, summed."""
        _, _, factor, basis = point.whitening
        whitener = np.tril(triangular.invert(factor.copy("F")))
        precision = ((whitener - basis @ (basis.T @ whitener)) ** 2).sum(axis=0) + 1e-300
        errors = point.residual @ whitener / np.sqrt(precision)
        density = student.log_density(errors, 0 * errors, student.variance_factor(errors))
        stretch = np.sqrt(precision) * (self.slopes @ point.warp_weights)
        return -float((density + np.log(stretch)).sum())

    def _velocity(self, z: Floats, rates: Floats, bends: Floats) -> Floats:
        """Return the derivatives of z by each input's log rate, and then by each bend."""
        if not self.bending:
            return z
        slight = np.abs(bends) < 1e-4
        by_bend = (self.x * (bends * z + rates) - z) / np.where(slight, 1.0, bends)
        return np.concatenate([z.T, np.where(slight, self.x * z / 2, by_bend).T]).T

    def derivatives(self, point: Point) -> tuple[Floats, Floats]:
        """Return the gradient and the average information."""
        rates, bends, nugget = self.unpack(point.parameters)
        (z, slope, factor, basis), (n, d) = point.whitening, self.x.shape
        probes = _probes(n).T
        if self.restricted:
            probes = probes - (probes @ basis) @ basis.T
        white = np.concatenate([point.residual[None], probes]).T
        unwhitened = triangular.solve(factor, white, transposed=True)
        alpha, precision = unwhitened[:, 0], triangular.gram(unwhitened[:, 1:])
        velocity = self._velocity(z, rates, bends)
        axes = np.arange(velocity.shape[1]) % d
        traces, products = self.kernel.derivatives(z, slope, axes, velocity, precision, alpha)
        traces = np.concatenate(
            [traces[:d] @ self.groups, traces[d:], [nugget * precision.trace()]]
        )
        moved = [self.groups.T @ products.T[:d], products.T[d:], nugget * alpha[None]]
        products = np.concatenate(moved).T
        along = alpha @ products
        whitened = triangular.solve(factor, products)
        whitened -= basis @ (basis.T @ whitened)
        information = whitened.T @ whitened
        if self.variance is None:
            information -= along[:, None] * (along / (point.variance * self.freedom))
        return (traces - along / point.variance) / 2, information / (2 * point.variance)
