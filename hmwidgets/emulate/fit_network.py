"""Fit the shared network: its warps, its starting weights, and the runs held out to check it."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate import student
from hmwidgets.emulate.network import Network
from hmwidgets.emulate.protocol import Fit, Prediction, Training
from hmwidgets.emulate.warp import Warp, normal_scores
from hmwidgets.threads import single_threaded_blas
lazy from hmwidgets.emulate.network_training import train

_BLOCKS = 10
_FOCUS_WEIGHT = 3.0
# In sds of the runs. A wider law would make every target unlikely, and its mean in units absurd.
_LARGEST_SD = 3.0


def _untrained(x: Floats, outputs: int, rng: np.random.Generator) -> Network:
    d = x.shape[1]
    width = int(np.clip(16 * (d // 16 + 2), 48, 128))

    def layer(inputs: int, units: int, gain: float) -> Floats:
        weights = rng.normal(0, gain / np.sqrt(inputs), (inputs, units))
        return np.vstack([weights, np.zeros(units)]).astype(np.float32)

    blocks = np.stack([layer(width, width, gain) for gain in (1.0, 0.2) * _BLOCKS])
    extent = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    return Network(
        *(x.mean(axis=0), extent, layer(d, width, 0.5), blocks, layer(width, outputs, 0.3)),
        *(layer(width, width, 0.5), layer(width, outputs, 0.1), np.zeros((2, outputs)), 1.0, 1.0),
    )


def _hold_out(training: Training, rng: np.random.Generator) -> Mask:
    """Choose among the newest runs: a network trained further has already seen the others."""
    newest = np.flatnonzero(training.newest)
    count = min(max(len(newest) // 10, 100), 1000, len(newest) // 2)
    held = np.zeros(len(training.x), bool)
    held[rng.choice(newest, count, replace=False)] = True
    return held


def _warp(y: Floats, chances: Floats, warped: bool) -> tuple[Warp, float]:
    """Return an output's warp, and the latent value that the network takes as its zero."""
    known = np.isfinite(y)
    order = np.argsort(y[known])
    share = np.cumsum(chances[known][order]) / chances[known].sum()
    typical = y[known][order][np.searchsorted(share[:-1], np.linspace(0, 1, min(len(y), 1500)))]
    typical[-1] = y[known].max()
    warp = normal_scores(typical) if warped else Warp.spanning(typical)
    warp = replace(warp, weights=warp.weights / (warp.forward(typical).std() or 1.0))
    return warp, float(warp.forward(typical).mean())


def fit_network(
    training: Training, rng: np.random.Generator, start: Network | None, warped: bool
) -> list[Fit]:
    """Fit all outputs at once, going on from ``start`` where it has the right shape."""
    x, y = training.x, training.y
    shape, few = (x.shape[1], y.shape[1]), training.newest.sum() < 80
    if start is None or (len(start.centre), start.exit.shape[1]) != shape or few:
        start, training = None, replace(training, newest=training.focus)
    held = _hold_out(training, rng)
    closeness = (1 + training.depth) / (1 + training.depth.max())
    chances = 1 + (_FOCUS_WEIGHT - 1) * closeness**2
    pairs = [_warp(column, chances, warped) for column in y.T]
    zeros = np.array([zero for _, zero in pairs], np.float32)
    latent = np.column_stack([warp.forward(y[:, j]) for j, (warp, _) in enumerate(pairs)])

    network = start or _untrained(x, y.shape[1], rng)
    entry, blocks, exit_, probe, spread = (layer.copy() for layer in network.layers)
    exit_[-1] = 0 if start is None else exit_[-1] - zeros
    steps = 50 * int(np.clip(len(x) // (60 if start else 30), 50, 120 if start else 400))
    with single_threaded_blas():
        entry, blocks, exit_, probe, spread = train(
            (entry, blocks, exit_, probe, spread),
            network.local(x[~held]),
            latent[~held] - zeros,
            chances[~held] / chances[~held].sum(),
            steps=steps,
            rate=0.008 if start else 0.015,
            rng=rng,
        )
    exit_[-1] += zeros
    unlimited = np.tile([[-30.0], [30.0]], y.shape[1])
    network = Network(
        network.centre, network.extent, entry, blocks, exit_, probe, spread, unlimited, 1.0, 1.0
    )
    network = _with_error_model(network, x[training.focus | held][:2000], x[held], latent[held])

    mean, variance = np.full((2, *y.shape), np.nan)
    mean[held], variance[held] = network.predict(x[held])
    # Over the whole box an output has wild corners, which a hundred held-out runs may all miss.
    doubt = float(np.sqrt(1 + 50 / held.sum())) if training.focus.all() else 1.0
    return [
        Fit(network, j, warp, Prediction(mean[:, [j]], variance[:, [j]]), "shared network", doubt)
        for j, (warp, _) in enumerate(pairs)
    ]


def _with_error_model(network: Network, typical: Floats, x: Floats, latent: Floats) -> Network:
    """Trust the error scales, which were learnt on training runs, as far as held-out runs agree."""
    log_scale = np.log(network.predict(typical).variance) / 2
    limits = np.stack([np.quantile(log_scale, 0.05, axis=0), log_scale.max(axis=0) + 2])
    gaps = cdist(network.local(typical[:300]), network.local(typical))
    spacing = float(np.median(np.where(gaps > 0, gaps, np.inf).min(axis=1)))
    network = replace(network, log_scale_limits=limits, spacing=spacing)
    mean, variance = network.predict(x)

    def score(sensitivity: float) -> float:
        shape = np.minimum(variance**sensitivity, _LARGEST_SD**2)
        shape *= student.variance_factor((latent - mean) / np.sqrt(shape))
        return float(np.nanmean(student.log_density(latent, mean, shape)))

    sensitivity = max((0.25, 0.5, 0.75, 1.0, 1.25), key=score)
    limits = np.minimum(limits, np.log(_LARGEST_SD) / sensitivity)
    return replace(network, sensitivity=sensitivity, log_scale_limits=limits)
