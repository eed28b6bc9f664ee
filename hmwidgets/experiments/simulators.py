"""Simulators drawn from emulators: what each output might turn out to be (7.3.1)."""

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.progress import progress
from hmwidgets.threads import thread_map

MOST_POINTS = 4000


def _root(correlation: Floats) -> Floats:
    try:
        return np.linalg.cholesky(correlation + 1e-6 * np.eye(len(correlation)))
    except np.linalg.LinAlgError:  # rounding, in an emulator that is all but exact
        scales, axes = np.linalg.eigh(correlation)
        root = axes * np.sqrt(np.maximum(scales, 1e-12))
        return root / np.linalg.norm(root, axis=1, keepdims=True)


def draw_simulators(
    emulators: EmulatorSet, x: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Return normal draws on the warped scales, as outputs of shape (count, points, outputs)."""
    latent, streams = emulators.latent(x), rng.spawn(len(emulators.outputs))
    with progress("Drawing simulators", len(streams), "output") as bar:

        def one(j: int) -> Floats:
            sd = np.sqrt(latent.variance[:, j])
            correlation = (emulators.covariance(x, x, j) / np.outer(sd, sd)).clip(-1, 1)
            np.fill_diagonal(correlation, 1.0)
            scores = streams[j].standard_normal((count, len(x))) @ _root(correlation).T
            values = latent.mean[:, j] + sd * scores
            bar.update()
            return emulators.outputs[j].warp.inverse(values.ravel()).reshape(values.shape)

        return np.stack(thread_map(one, range(len(streams))), axis=2)
