"""Emulate an output whose replicates differ: by its mean and variance, in one mode or in two."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, polygamma

from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate.assembly import FEWEST_RUNS, assemble, in_rows
from hmwidgets.emulate.derived import Stochastic, TwoModes
from hmwidgets.emulate.fit_process import fit_process
from hmwidgets.emulate.protocol import Fit, Prediction, Training, distinct_points
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.warp import Warp

_PLAIN = EmulatorSettings(warp=False, input_warp=False, trend="constant", kernel="matern52")
_MOST_POINTS = 1500
# The best split of a normal sample explains 64% of its variance, and of a uniform one 75%.
_SPLIT_EXPLAINS = 0.85
_FEWEST_TO_SPLIT = 10


def _one_mode(runs: Training, settings: EmulatorSettings) -> tuple[Stochastic, Prediction]:
    """Return the emulator, and its prediction of each run from runs at other inputs."""
    y = runs.y[:, 0]
    first, point, counts = distinct_points(runs.x)
    means = np.bincount(point, y) / counts
    freedom = np.maximum(counts - 1, 1)
    variances = np.bincount(point, (y - means[point]) ** 2) / freedom
    pooled = max(variances.sum() / max(int((counts > 1).sum()), 1), 1e-12)
    # Replicates that all agree show only that the variance is small, not that it is zero.
    variances = np.maximum(variances, 0.01 * pooled / counts)
    log_variances = np.log(variances) - digamma(freedom / 2) + np.log(freedom / 2)
    x, repeated = runs.x[first], np.flatnonzero(counts > 1)
    if len(repeated) < FEWEST_RUNS:
        repeated, log_variances[:] = np.arange(len(x)), np.log(pooled)
    noise = polygamma(1, freedom[repeated] / 2)
    scatter = fit_process(x[repeated], log_variances[repeated], _PLAIN, noise)
    expected = np.exp(scatter.warp.inverse(scatter.emulator.predict(x).mean[:, 0]))
    centre = fit_process(x, means, replace(settings, model="process"), expected / counts)
    log_variances[np.setdiff1d(np.arange(len(x)), repeated)] = np.nan
    both = runs.rows(first, np.column_stack([means, log_variances]))
    parts, held_out = assemble([centre, in_rows(scatter, repeated, len(x))], both)
    unseen = np.isnan(held_out.mean)
    filled = (np.where(unseen, *pair) for pair in zip(parts.latent(x), held_out, strict=True))
    mean, variance = Stochastic.combine(parts.unwarp(Prediction(*filled)))
    return Stochastic(parts), Prediction(mean[point], variance[point])


def _gap(replicates: Floats) -> float:
    """Return a value between two clear groups of replicates, or NaN if there are none."""
    ordered, n = np.sort(replicates - replicates.mean()), len(replicates)
    if n < _FEWEST_TO_SPLIT or len(np.unique(ordered)) < 4:
        return np.nan
    below = np.arange(1, n)
    between = np.cumsum(ordered)[:-1] ** 2 * n / (below * (n - below))
    k = int(between.argmax())
    clear = between[k] > _SPLIT_EXPLAINS * (ordered @ ordered)
    return float(ordered[k : k + 2].mean() + replicates.mean()) if clear else np.nan


def _high_mode(x: Floats, y: Floats) -> Mask | None:
    """Return which runs are in the higher of two modes, if many inputs show two."""
    first, point, counts = distinct_points(x)
    gaps = np.array([_gap(y[point == k]) for k in range(len(first))])
    split = np.isfinite(gaps)
    if split.sum() < max(5, 0.15 * (counts >= _FEWEST_TO_SPLIT).sum()):
        return None
    return y > gaps[split][KDTree(x[first][split]).query(x)[1]]


def _two_modes(
    runs: Training, high: Mask, aim: float, settings: EmulatorSettings
) -> tuple[TwoModes, Prediction]:
    """Return the emulator, and each run's prediction by its own mode."""
    modes, (mean, variance) = [], np.empty((2, len(high), 1))
    for rows in (np.flatnonzero(~high), np.flatnonzero(high)):
        mode, (mean[rows], variance[rows]) = _one_mode(runs.rows(rows, runs.y[rows]), settings)
        modes.append(mode)
    first, point, counts = distinct_points(runs.x)
    highs = np.bincount(point, high) + 0.5
    lows = counts + 1 - highs
    log_odds = np.log(highs / lows)
    fit = fit_process(runs.x[first], log_odds, _PLAIN, 1 / highs + 1 / lows)
    odds = assemble([fit], runs.rows(first, log_odds[:, None])).emulators
    emulator = TwoModes(modes[0], modes[1], odds, None if np.isnan(aim) else aim)
    return emulator, Prediction(mean, variance)


def fit_stochastic(training: Training, j: int, settings: EmulatorSettings) -> Fit:
    """Emulate single runs of output j."""
    rows = np.flatnonzero(np.isfinite(training.y[:, j]))
    first, point, counts = distinct_points(training.x[rows])
    shuffled = np.random.default_rng(0).random(len(first))
    best_first = np.lexsort((shuffled, counts == 1, -training.depth[rows][first]))
    rows = rows[np.isin(point, best_first[:_MOST_POINTS])]
    units = Warp.spanning(training.y[rows, j])
    runs = training.rows(rows, units.unit(training.y[rows, j, None]))
    high = _high_mode(runs.x, runs.y[:, 0])
    emulator: Stochastic | TwoModes
    if high is None:
        emulator, held_out = _one_mode(runs, settings)
    else:
        aim = np.nan if training.aims is None else float(units.unit(training.aims[j]))
        emulator, held_out = _two_modes(runs, high, aim, settings)
    modes = "one mode" if high is None else "two modes"
    description = f"stochastic, {modes}, over {min(len(first), _MOST_POINTS)} inputs"
    fit = Fit(emulator, 0, units, held_out, description, calibrate=False)
    return in_rows(fit, rows, len(training.x))
