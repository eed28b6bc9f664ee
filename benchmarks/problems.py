"""History-matching problems on the unit cube, each awkward in its own way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from functions import franke, piston, robot_arm


@dataclass(frozen=True)
class Problem:
    outputs: Callable  # (m, d) array -> (m, q) array
    d: int
    value: np.ndarray
    sd: np.ndarray
    runs: int
    waves: int = 5
    small_piece: Callable | None = None  # which points belong to a small separate solution


def around(outputs, truth, share, runs, **more):
    """Observe the outputs at ``truth``, with errors that are a share of their quartile ranges."""
    spread = np.percentile(
        outputs(np.random.default_rng(0).random((4000, len(truth)))), [25, 75], 0
    )
    value = outputs(np.array([truth]))[0]
    return Problem(outputs, len(truth), value, share * (spread[1] - spread[0]), runs, **more)


def heavy_tails(u):
    a, b, c, d, e = u.T
    return np.column_stack(
        [np.exp(6 * a * b - 3 * c), (b + d) / (0.01 + e**2), 1 / (0.02 + np.abs(a - d) + c) ** 2]
    )


def discontinuity(u):
    a, b, c = u.T
    jump = a + 0.5 * b > 0.8
    return np.column_stack([a + c**2 + 0.6 * jump, np.sin(3 * b) + c - 0.5 * jump * a])


def time_series(u):
    t = np.linspace(0.2, 10, 50)
    rate, capacity, wobble, start = (column[:, None] for column in u.T)
    growth = (1 + 2 * capacity) / (1 + (5 + 40 * start) * np.exp(-(0.3 + 1.2 * rate) * t))
    return growth + 0.3 * wobble * np.sin((0.5 + rate) * t)


def two_solutions(u):
    """Two wells, of which the second holds 2% of the matches."""
    wide = ((u - [0.3, 0.35, 0.4]) ** 2).sum(axis=1)
    narrow = ((u - [0.8, 0.75, 0.7]) ** 2).sum(axis=1) * (98 / 2) ** (2 / 3)
    return np.column_stack([1 / (1 / (wide + 1e-9) + 1 / (narrow + 1e-9))])


def no_solution(u):
    a, b, c = u.T
    return np.column_stack([a + b + 0.2 * np.sin(3 * c), a * b + 0.1 * c, c])


def twenty_inputs(u):
    x = 2 * u - 1
    rng = np.random.default_rng(1)
    mixed = [x[:, rng.choice(20, 5, replace=False)].T for _ in range(10)]
    return np.column_stack(
        [np.tanh(a + 0.7 * b) + 0.5 * c * d + 0.3 * np.exp(e) for a, b, c, d, e in mixed]
    )


def plateau(u):
    """An outbreak: nothing at all below a threshold, then a steep rise."""
    excess = np.maximum(4 * u[:, 0] * (0.3 + u[:, 1]) / (0.6 + 2 * u[:, 2]) - 1, 0)
    return np.column_stack([1 - np.exp(-2 * excess), excess * u[:, 3]])


def noisy(u):
    """A smooth response under a ripple too fine to emulate, as in a chaotic model."""
    ripple = np.sin(1e4 * u @ np.arange(1, 9).reshape(4, 2) ** 0.5)
    return np.column_stack([u[:, 0] + u[:, 1] ** 2, u[:, 2] * (1 + u[:, 3])]) + 0.05 * ripple


def column(function):
    return lambda u: function(u)[:, None]


PROBLEMS = {
    "heavy tails": around(heavy_tails, [0.8, 0.7, 0.2, 0.6, 0.25], 0.3, 50),
    "discontinuity": Problem(discontinuity, 3, np.array([1.1, 1.2]), np.array([0.04, 0.04]), 40),
    "50 correlated outputs": around(time_series, [0.35, 0.6, 0.7, 0.3], 0.04, 40),
    "second solution": Problem(
        two_solutions, 3, np.zeros(1), np.array([0.008]), 60, small_piece=lambda u: u[:, 0] > 0.6
    ),
    "no solution": Problem(no_solution, 3, np.array([0.7, 0.5, 0.5]), np.full(3, 0.02), 30),
    "20 inputs": around(twenty_inputs, np.linspace(0.15, 0.9, 20), 0.06, 200, waves=4),
    "2 inputs, 20 runs": Problem(column(franke), 2, np.array([0.55]), np.array([0.01]), 20),
    "plateau": around(plateau, [0.45, 0.5, 0.3, 0.5], 0.02, 40),
    "fine ripple": around(noisy, [0.3, 0.6, 0.5, 0.4], 0.02, 40),
    "corner": around(column(piston), [0.95, 0.05, 0.9, 0.1, 0.5, 0.5, 0.5], 0.1, 40),
    "hard to emulate": Problem(column(robot_arm), 8, np.array([2.3]), np.array([0.05]), 100),
}
