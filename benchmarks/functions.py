"""Standard test functions for emulators, each on the unit cube.

The formulas are those of Surjanovic and Bingham's Virtual Library of Simulation Experiments.
"""

import numpy as np


def _ranges(u, *limits):
    lower, upper = np.array(limits, float).T
    return (lower + u * (upper - lower)).T


def piston(u):
    m, s, v0, k, p0, ta, t0 = _ranges(
        u, (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)
    )
    a = p0 * s + 19.62 * m - k * v0 / s
    v = s / (2 * k) * (np.sqrt(a**2 + 4 * k * p0 * v0 * ta / t0) - a)
    return 2 * np.pi * np.sqrt(m / (k + s**2 * p0 * v0 * ta / (t0 * v**2)))


def otl_circuit(u):
    rb1, rb2, rf, rc1, rc2, beta = _ranges(
        u, (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)
    )
    gain = beta * (rc2 + 9)
    base = 12 * rb2 / (rb1 + rb2)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def wing_weight(u):
    sw, wfw, a, sweep, q, taper, tc, nz, wdg, wp = _ranges(
        *(u, (150, 200), (220, 300), (6, 10), (-10, 10), (16, 45)),
        *((0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)),
    )
    cos = np.cos(np.radians(sweep))
    shape = (a / cos**2) ** 0.6 * taper**0.04 * (100 * tc / cos) ** -0.3
    return 0.036 * sw**0.758 * wfw**0.0035 * shape * q**0.006 * (nz * wdg) ** 0.49 + sw * wp


def robot_arm(u):
    angles = np.cumsum(2 * np.pi * u[:, :4], axis=1)
    return np.abs((u[:, 4:] * np.exp(1j * angles)).sum(axis=1))


def friedman(u):
    x = u.T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def ishigami(u):
    x = np.pi * (2 * u.T - 1)
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


def branin(u):
    x, y = _ranges(u, (-5, 10), (0, 15))
    bowl = (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def franke(u):
    x, y = 9 * u.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def currin(u):
    x, y = u.T
    ratio = (2300 * x**3 + 1900 * x**2 + 2092 * x + 60) / (100 * x**3 + 500 * x**2 + 4 * x + 20)
    return (1 - np.exp(-1 / (2 * y))) * ratio


def corner_peak(u):
    return (1 + u @ np.linspace(0.2, 0.8, u.shape[1])) ** -(u.shape[1] + 1.0)


def sobol_g(u):
    a = np.array([0, 1, 4.5, 9, 99, 99])
    return ((np.abs(4 * u - 2) + a) / (1 + a)).prod(axis=1)


def hartmann3(u):
    rates = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    return -np.exp(-(rates * (u[:, None] - 1e-4 * centres) ** 2).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def park(u):
    a, b, c, d = u.T
    return 2 / 3 * np.exp(a + b) - d * np.sin(c) + c


def dette_curved(u):
    a, b, c = u.T
    return (
        4 * (a - 2 + 8 * b - 8 * b**2) ** 2
        + (3 - 4 * b) ** 2
        + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2
    )


def gramacy_lee(u):
    return np.exp(np.sin((0.9 * (u[:, 0] + 0.48)) ** 10)) + u[:, 1] * u[:, 2] + u[:, 3]


def cantilever(u):
    e, x, y, w, t = _ranges(u, (2.5e7, 3.3e7), (200, 800), (700, 1300), (1, 4), (1, 4))
    return 4e6 / (e * w * t) * np.hypot(y / t**2, x / w**2)


# name: (function, inputs, training runs)
FUNCTIONS = {
    "piston": (piston, 7, 70),
    "otl-circuit": (otl_circuit, 6, 60),
    "wing-weight": (wing_weight, 10, 100),
    "robot-arm": (robot_arm, 8, 300),
    "friedman": (friedman, 5, 50),
    "ishigami": (ishigami, 3, 90),
    "branin": (branin, 2, 25),
    "franke": (franke, 2, 40),
    "currin": (currin, 2, 25),
    "corner-peak": (corner_peak, 5, 60),
    "sobol-g": (sobol_g, 6, 200),
    "hartmann-3": (hartmann3, 3, 60),
    "park": (park, 4, 40),
    "dette-curved": (dette_curved, 3, 40),
    "gramacy-lee": (gramacy_lee, 6, 150),
    "cantilever": (cantilever, 5, 60),
}
