"""One residual neural network shared by all outputs, evaluated from plain arrays."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats
from hmwidgets.emulate.kernels import GAUSSIAN
from hmwidgets.emulate.protocol import Prediction

_BLOCK = 256


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _layer(h: Floats, weights: Floats, activate: bool) -> Floats:
    out = np.dot(h, weights[:-1])
    bias, half, one, four = weights[-1], np.float32(0.5), np.float32(1), np.float32(4)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += bias[j]
    if activate:
        flat = out.reshape(-1)
        for i in range(len(flat)):
            flat[i] *= half * (one + flat[i] / np.sqrt(flat[i] * flat[i] + four))
    return out


@njit(cache=True, nogil=True)
def _forward(
    x: Floats, entry: Floats, blocks: Floats, exit_: Floats, probe: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    mean = np.empty((len(x), exit_.shape[1]))
    log_scale = np.empty_like(mean)
    for start in range(0, len(x), _BLOCK):
        h = _layer(x[start : start + _BLOCK], entry, False)
        for k in range(0, len(blocks), 2):
            h += _layer(_layer(h, blocks[k], True), blocks[k + 1], False)
        mean[start : start + _BLOCK] = _layer(h, exit_, False)
        log_scale[start : start + _BLOCK] = _layer(_layer(h, probe, True), spread, False)
    return mean, log_scale


@dataclass(frozen=True)
class Network:
    """Means and error scales of all outputs, from shared hidden features.

    Each layer is a matrix whose last row is the bias. Features h = entry((x - centre) / extent)
    pass through pairs of ``blocks``, h += second(act(first(h))), with
    act(a) = a (1 + a / sqrt(a^2 + 4)) / 2. The mean is exit(h), and the log of the error's sd is
    ``sensitivity`` times spread(act(probe(h))), held between ``log_scale_limits``.
    """

    centre: Floats
    extent: Floats
    entry: Floats
    blocks: Floats
    exit: Floats
    probe: Floats
    spread: Floats
    log_scale_limits: Floats
    sensitivity: float
    spacing: float

    @property
    def layers(self) -> tuple[Floats, ...]:
        return self.entry, self.blocks, self.exit, self.probe, self.spread

    @property
    def cost(self) -> float:
        return float(sum(layer.size for layer in self.layers))

    def local(self, x: Floats) -> Floats:
        """Return the inputs as the first layer takes them."""
        return np.ascontiguousarray((x - self.centre) / self.extent, np.float32)

    def predict(self, x: Floats) -> Prediction:
        mean, log_scale = _forward(self.local(x), *self.layers)
        np.clip(log_scale, *self.log_scale_limits, out=log_scale)
        log_scale *= 2 * self.sensitivity
        return Prediction(mean, np.exp(log_scale, out=log_scale))

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        """Errors vanish near the runs, so they lose their correlation over the runs' spacing."""
        sd_a, sd_b = (np.sqrt(self.predict(x).variance[:, output]) for x in (a, b))
        near = GAUSSIAN.correlation(*(self.local(x) / np.float64(self.spacing) for x in (a, b)))
        return sd_a[:, None] * near * sd_b
