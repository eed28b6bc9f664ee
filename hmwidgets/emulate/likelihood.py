"""The likelihood of a process's hyperparameters, and its maximum (Jackson 2018, section 2.5.5).

The variance, the trend and the output warp are profiled out. What remains is a vector of log
rates, input bends and the log nugget. It is searched by Newton steps on the average-information
matrix (Gilmour, Thompson and Cullis 1995), which costs no more than the gradient does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate import triangular
from hmwidgets.emulate.kernels import Kernel
from hmwidgets.emulate.process import bent
from hmwidgets.emulate.warp import best_weights

_LONGEST_STEP = 1.5
_MOST_STEPS = 80


class Point(NamedTuple):
    """Hyperparameters, minus their log likelihood, and the by-products of working it out."""

    parameters: Floats
    value: float
    warp_weights: Floats
    variance: float
    z: Floats
    whitener: Floats
    trend_basis: Floats
    residual: Floats


class Prior(NamedTuple):
    """A normal prior and hard limits for each parameter. Equal limits fix it."""

    mean: Floats
    precision: Floats
    lower: Floats
    upper: Floats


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

    def whitened(self, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats, float]:
        """Return z, the whitener, the trend's basis, the residuals and the log determinants / 2."""
        rates, bends, nugget = self.unpack(parameters)
        z = bent(self.x, bends) * rates
        correlation = self.kernel.correlation(z, z)
        np.fill_diagonal(correlation, 1 + nugget)
        whitener = triangular.inverse_factor(correlation)
        count = self.regressors.shape[1]
        white = triangular.multiply(whitener, np.concatenate([self.regressors, self.values], 1))
        basis, root = np.linalg.qr(white[:, :count])
        residuals = white[:, count:] - basis @ (basis.T @ white[:, count:])
        determinants = -np.log(whitener.diagonal()).sum()
        if self.restricted:
            determinants += np.log(np.abs(root.diagonal())).sum()
        return z, whitener, basis, residuals, float(determinants)

    def at(self, parameters: Floats, warp_weights: Floats, warp_steps: int = 2) -> Point:
        """Evaluate, after improving the warp from ``warp_weights``."""
        z, whitener, basis, residuals, determinants = self.whitened(parameters)
        if len(warp_weights) > 1 and warp_steps:
            warp_weights = best_weights(residuals, self.slopes, warp_weights, warp_steps)
        residual = residuals @ warp_weights
        squares = max(float(residual @ residual), 1e-300)
        variance = self.variance or squares / self.freedom
        value = (self.freedom * np.log(variance) + squares / variance) / 2 + determinants
        value -= self.freedom * np.log(self.slopes @ warp_weights).mean()
        return Point(parameters, value, warp_weights, variance, z, whitener, basis, residual)

    def derivatives(self, point: Point) -> tuple[Floats, Floats]:
        """Return the gradient and the average information."""
        rates, bends, nugget = self.unpack(point.parameters)
        d = len(rates)
        axes, velocity = np.arange(d), point.z
        if self.bending:
            ax = bends * self.x
            small = np.abs(ax) < 1e-3
            safe = np.where(small, 1.0, ax)
            shape = np.where(small, 0.5 + ax / 3, (safe * np.exp(safe) - np.expm1(safe)) / safe**2)
            axes = np.concatenate([axes, axes])
            velocity = np.concatenate([velocity, rates * self.x**2 * shape], axis=1)
        white = np.column_stack([point.residual, point.trend_basis])
        unwhitened = triangular.transposed_times(point.whitener, white)
        alpha, through_trend = unwhitened[:, 0], unwhitened[:, 1:]
        precision = triangular.gram(point.whitener.copy())
        if self.restricted:
            precision -= np.dot(through_trend, through_trend.T.copy())
        nugget_trace = nugget * precision.trace()
        traces, products = self.kernel.derivatives(point.z, axes, velocity, precision, alpha)
        traces = np.concatenate([traces[:d] @ self.groups, traces[d:], [nugget_trace]])
        products = np.column_stack([products[:, :d] @ self.groups, products[:, d:], nugget * alpha])
        along = alpha @ products
        whitened = triangular.multiply(point.whitener, np.ascontiguousarray(products))
        whitened -= point.trend_basis @ (point.trend_basis.T @ whitened)
        information = whitened.T @ whitened
        if self.variance is None:
            information -= np.outer(along, along) / (point.variance * self.freedom)
        return (traces - along / point.variance) / 2, information / (2 * point.variance)


class Maximum(NamedTuple):
    """The best point found, its value with the prior, and how many parameters the runs fixed."""

    point: Point
    value: float
    fitted: float


def maximise(
    likelihood: Likelihood, prior: Prior, start: Point, tolerance: float, goal: float = np.inf
) -> Maximum:
    """Take damped Newton steps from ``start`` until one gains less than ``tolerance``.

    The search also ends once its gains are too small to bring the value down to ``goal``.
    """

    def penalised(point: Point) -> float:
        return point.value + float(prior.precision @ (point.parameters - prior.mean) ** 2) / 2

    point, value, damping, fitted = start, penalised(start), 1.0, 0.0
    for _ in range(_MOST_STEPS if (prior.lower < prior.upper).any() else 0):
        now = point.parameters
        gradient, information = likelihood.derivatives(point)
        gradient = gradient + prior.precision * (now - prior.mean)
        free = ~((now <= prior.lower) & (gradient >= 0) | (now >= prior.upper) & (gradient <= 0))
        curvature = information[np.ix_(free, free)]
        fitted = float((curvature.diagonal() / (curvature.diagonal() + 1)).sum())
        for _ in range(6):
            step = np.zeros_like(now)
            damped = curvature + np.diag(prior.precision[free] + damping)
            step[free] = -np.linalg.solve(damped, gradient[free])
            moved = np.clip(
                now + step.clip(-_LONGEST_STEP, _LONGEST_STEP), prior.lower, prior.upper
            )
            try:
                trial = likelihood.at(moved, point.warp_weights)
            except np.linalg.LinAlgError:
                trial = point
            if penalised(trial) < value:
                break
            damping = max(6 * damping, 1.0)
        else:
            break
        gain, promised = value - penalised(trial), -float(gradient @ (moved - now)) / 2
        point, value = trial, penalised(trial)
        damping = (
            damping / 3 if gain > 0.6 * promised else damping * (1 + 2 * (gain < promised / 4))
        )
        pace = max(gain, promised / 3)
        if pace < tolerance or value - (2 + 400 / len(likelihood.x)) * pace > goal:
            break
    return Maximum(point, value, fitted)
