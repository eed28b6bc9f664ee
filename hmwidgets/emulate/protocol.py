"""What every emulator offers, and what a fit returns."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate.warp import Warp


class Prediction(NamedTuple):
    """Means and variances, each of shape (points, outputs)."""

    mean: Floats
    variance: Floats


class Emulator(Protocol):
    """A model of one or more latent outputs over the unit cube.

    Emulators are dataclasses of numbers and arrays, which is how a study saves them.
    """

    @property
    def cost(self) -> float:
        """Roughly, the multiplications that one prediction takes."""

    def predict(self, x: Floats) -> Prediction:
        """Predict a block of points, small enough for any intermediate array."""

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        """Return the covariance of one output's errors between two sets of points."""


@dataclass(frozen=True)
class Fit:
    """One output's emulator, with its predictions of runs that it did not learn from.

    ``held_out`` has one column and a row per run, NaN where there is no such prediction.
    ``optimism`` is the factor by which those errors are expected to understate new ones.
    """

    emulator: Emulator
    column: int
    warp: Warp
    held_out: Prediction
    description: str
    optimism: float = 1.0
    calibrate: bool = True


@dataclass(frozen=True)
class Training:
    """Runs to learn from: inputs on the unit cube, and outputs with NaN where a run gave none.

    ``depth`` counts the cuts that each run survives. ``focus`` marks the runs that stand for the
    place where the emulators will be used, and ``newest`` those that no earlier fit has seen.
    ``aims`` holds each output's target value, or NaN, if there are targets.
    """

    x: Floats
    y: Floats
    depth: Ints
    focus: Mask
    newest: Mask
    aims: Floats | None = None

    @classmethod
    def of(cls, x: Floats, y: Floats) -> Training:
        """Return runs that all count alike."""
        return cls(x, y, np.zeros(len(x), np.intp), np.ones(len(x), bool), np.ones(len(x), bool))

    def rows(self, rows: Ints, y: Floats) -> Training:
        """Return some of the runs, with other outputs."""
        return Training(self.x[rows], y, self.depth[rows], self.focus[rows], self.newest[rows])

    def distinct(self) -> Ints:
        """Return, for each output, at how many different inputs it has a value."""
        first, point, _ = distinct_points(self.x)
        known = np.zeros((len(first), self.y.shape[1]), bool)
        np.logical_or.at(known, point, np.isfinite(self.y))
        return known.sum(axis=0)


def distinct_points(x: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the first run at each distinct input, each run's input, and the runs per input."""
    _, first, point, counts = np.unique(x, True, True, True, axis=0)
    return first, point.ravel(), counts


def echoes(x: Floats, y: Floats) -> Mask:
    """Return which runs repeat another but for rounding, as one does that went through a file.

    Left in, each of a pair would predict the other perfectly, and the emulator would trust itself.
    """
    order = np.argsort(x @ np.random.default_rng(0).uniform(1, 2, x.shape[1]), kind="stable")
    gaps = np.abs(np.diff(x[order], axis=0)).max(axis=1)
    # Runs in a tiny region are close too, but about as close to all their neighbours.
    around = np.pad(gaps, 1, constant_values=1.0)
    close = gaps < np.minimum(1e-4, 1e-3 * np.maximum(around[:-2], around[2:]))
    pairs = np.flatnonzero(close)
    span = np.fmax.reduce(y, initial=np.nan) - np.fmin.reduce(y, initial=np.nan)
    a, b = y[order[pairs]], y[order[pairs + 1]]
    alike = ((np.abs(a - b) <= 1e-3 * span) | (np.isnan(a) & np.isnan(b))).all(axis=1)
    return np.isin(np.arange(len(x)), order[pairs[alike] + 1])
