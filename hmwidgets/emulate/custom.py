"""The user's own emulator. A study saves the runs that it learnt from, never its code."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike

from hmwidgets.arrays import Floats
from hmwidgets.emulate.process import same_point
from hmwidgets.emulate.protocol import Fit, Prediction
from hmwidgets.emulate.warp import Warp
from hmwidgets.errors import InputError

Predictor = Callable[[Floats], tuple[ArrayLike, ArrayLike]]
CustomEmulator = Callable[[Floats, Floats], Predictor]
"""Given inputs on the unit cube, (n, d), and one output scaled to [0, 1], (n,), it returns a
function from points to their means and standard deviations. The same runs must give the same fit.
"""

NOT_SUPPLIED = (
    "This study uses your own emulator, whose code is not saved. Its status and runs can be read "
    "as it is; for anything else use hm.Study.open(folder, emulator=...)."
)
_FOLDS = 5
_ONE_AT_A_TIME = Lock()  # the user's code need not be safe in threads


def _predict(predictor: Predictor, x: Floats) -> Prediction:
    result = predictor(x)
    try:
        mean, sd = (np.array(part, float).reshape(len(x), 1) for part in result)
    except TypeError, ValueError:
        raise InputError(
            "Your emulator must return a pair, the means and the sds, each with a value per point."
        ) from None
    if not np.isfinite([mean, sd]).all() or (sd < 0).any():
        raise InputError("Your emulator gave a mean or sd that is not finite, or a negative sd.")
    return Prediction(mean, np.maximum(sd**2, 1e-24))


def _probes(x: Floats) -> Floats:
    return ((x[1:] + x[:-1]) / 2)[:10]


@dataclass(frozen=True)
class Custom:
    """``emulator`` fitted to these runs. ``signature`` is what it first predicted between them."""

    x: Floats
    y: Floats
    signature: Floats
    emulator: CustomEmulator | None = field(default=None, metadata={"supplied": True})

    @property
    def cost(self) -> float:
        return 3e5 + len(self.y) ** 2

    @cached_property
    def _predictor(self) -> Predictor:
        if self.emulator is None:
            raise InputError(NOT_SUPPLIED)
        predictor = self.emulator(self.x.copy(), self.y.copy())
        if not np.allclose(_predict(predictor, _probes(self.x)).mean, self.signature, atol=1e-4):
            raise InputError(
                "Your emulator predicts differently each time that it is fitted, or is not the one "
                "that this study was made with. Pass that one, and fix any random seed in it."
            )
        return predictor

    def predict(self, x: Floats) -> Prediction:
        with _ONE_AT_A_TIME:
            return _predict(self._predictor, x)

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        return self.predict(a).variance * same_point(a, b)


def fit_custom(x: Floats, y: Floats, emulator: CustomEmulator) -> Fit:
    """Fit one output, and check it by cross-validation."""
    warp = Warp.spanning(y)
    u, fold = warp.forward(y), np.arange(len(y)) % _FOLDS
    mean, variance = np.empty((2, len(y), 1))
    with _ONE_AT_A_TIME:
        for held in (fold == k for k in np.unique(fold)):
            mean[held], variance[held] = _predict(emulator(x[~held], u[~held]), x[held])
        signature = _predict(emulator(x.copy(), u.copy()), _probes(x)).mean
    member = Custom(x, u, signature, emulator)
    return Fit(member, 0, warp, Prediction(mean, variance), "your own emulator")
