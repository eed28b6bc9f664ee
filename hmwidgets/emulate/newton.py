"""Maximise a likelihood by Newton steps, each within a box where its quadratic model is trusted."""

from typing import NamedTuple

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats
from hmwidgets.emulate.likelihood import Likelihood, Point

_MOST_STEPS = 80
_MOST_SWEEPS = 300
_WIDEST_BOX = 2.0
_NUGGET_REACH = 3.0  # a smooth output's log nugget has much further to go than its log rates


class Prior(NamedTuple):
    """A normal prior and hard limits for each parameter. Equal limits fix it."""

    mean: Floats
    precision: Floats
    lower: Floats
    upper: Floats

    def penalised(self, point: Point) -> float:
        """Return minus the log posterior."""
        return point.value + float(self.precision @ (point.parameters - self.mean) ** 2) / 2


class Maximum(NamedTuple):
    """The best point found, its value with the prior, and how many parameters the runs fixed."""

    point: Point
    value: float
    fitted: float


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _boxed_step(
    gradient: Floats, information: Floats, ridge: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, float]:
    """Minimise a quadratic within bounds, one coordinate at a time. Return the step and gain."""
    step, slope, gain = np.zeros(len(gradient)), gradient.copy(), 0.0
    for _ in range(_MOST_SWEEPS):
        before = gain
        for j in range(len(step)):
            curvature = max(information[j, j], 0.0) + ridge[j]
            move = min(max(step[j] - slope[j] / curvature, lower[j]), upper[j]) - step[j]
            gain -= move * (slope[j] + curvature * move / 2)
            step[j] += move
            slope[j] += ridge[j] * move
            for k in range(len(step)):
                slope[k] += information[j, k] * move
        if gain - before <= 1e-5 * gain:
            break
    return step, gain


def maximise(
    likelihood: Likelihood, prior: Prior, start: Point, tolerance: float, goal: float = np.inf
) -> Maximum:
    """Step from ``start`` until less than ``tolerance`` is left to gain.

    The search also ends once its gains are too small to bring the value down to ``goal``.
    """
    point, value, radius = start, prior.penalised(start), 1.0
    if (prior.lower == prior.upper).all():
        return Maximum(point, value, 0.0)
    reach = np.append(np.ones(len(prior.mean) - 1), _NUGGET_REACH)
    hope, gain = 2 + 400 / len(likelihood.x), 0.0
    for _ in range(_MOST_STEPS):
        now = point.parameters
        if gain >= 0:
            gradient, information = likelihood.derivatives(point)
            gradient += prior.precision * (now - prior.mean)
        box = radius * reach
        bounds = np.maximum(prior.lower - now, -box), np.minimum(prior.upper - now, box)
        step, promised = _boxed_step(gradient, information, prior.precision + box**-2, *bounds)
        pace = max(promised, gain / 3)
        if pace < tolerance or value - hope * pace > goal:
            break
        try:
            trial = likelihood.at(now + step, point.warp_weights)
            gain = value - prior.penalised(trial)
        except np.linalg.LinAlgError:
            gain = -np.inf
        if gain >= 0:
            point, value = trial, value - gain
        if gain < promised / 4:
            radius = float(np.abs(step / reach).max()) * (0.35 if gain < 0 else 0.6)
        elif gain > 0.6 * promised:
            radius = min(1.7 * radius, _WIDEST_BOX)
    told = information.diagonal()[(prior.lower < now) & (now < prior.upper)]
    return Maximum(point, value, float((told / (told + 1)).sum()))
