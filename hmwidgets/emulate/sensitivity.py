"""Which inputs matter: averages of an emulator's mean over the unit cube."""

import numpy as np
lazy from scipy.stats import qmc, sobol_indices, uniform

from hmwidgets.arrays import Floats
from hmwidgets.emulate.emulator_set import EmulatorSet


def _sobol_points(n: int, d: int) -> Floats:
    points: Floats = qmc.Sobol(d, rng=0).random(n)
    return points


def main_effects(emulators: EmulatorSet, d: int, grid: Floats) -> Floats:
    """Return E[f | x_j = g] with shape (inputs, grid, outputs)."""
    others, effects = _sobol_points(256, d), []
    for j in range(d):
        x = np.tile(others, (len(grid), 1))
        x[:, j] = np.repeat(grid, len(others))
        effects.append(emulators.predict(x).mean.reshape(len(grid), len(others), -1).mean(axis=1))
    return np.stack(effects)


def variance_shares(emulators: EmulatorSet, d: int) -> tuple[Floats, Floats]:
    """Return the first-order and the total Sobol indices, each of shape (inputs, outputs)."""

    def mean(x: Floats) -> Floats:
        return emulators.predict(x.T).mean.T

    found = sobol_indices(func=mean, n=4096, dists=[uniform()] * d, rng=0)
    first, total = (
        np.reshape(part, (-1, d)).T.clip(0, 1) for part in (found.first_order, found.total_order)
    )
    return first, total
