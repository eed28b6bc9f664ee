"""Rules that turn emulators' predictions into a score; the lowest scores are the most plausible."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numba import njit
from scipy.special import chdtri

from hmwidgets.arrays import Floats
from hmwidgets.emulate.elementary import take_logs
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.emulate.slopes import slopes_of
from hmwidgets.emulate.student import chance_within
from hmwidgets.match.region import Cut
from hmwidgets.problem.goals import Goals

_FAR = 1e12
_NARROWEST = 1e-11
_ABSURD = 25.0  # emulator sd
_ABSURD_SCORE = 12.0  # no score is lower where an output is that far out


class Rule(Protocol):
    """Scores latent predictions of the outputs that it judges."""

    @property
    def emulators(self) -> EmulatorSet: ...

    @property
    def goals(self) -> Goals: ...

    def scores(self, latent: Prediction) -> Floats:
        """Return one score per point."""

    def blame(self, latent: Prediction) -> Floats:
        """Return, per point and output, a number that is largest for the output most at fault."""


def cut_by(rule: Rule, threshold: float) -> Cut:
    """Return the cut that keeps scores up to ``threshold``."""
    emulators = rule.emulators
    return Cut(
        lambda x: emulators.in_blocks(x, rule.scores),
        threshold,
        emulators.cost,
        slopes_of(emulators),
    )


def implausibility(goals: Goals, prediction: Prediction) -> Floats:
    """Return |z - m| / sqrt(v + s^2) for each output (Jackson 2018, equation 3.5.10)."""
    return goals.miss(prediction.mean) / np.sqrt(prediction.variance + goals.sd**2)


@dataclass(frozen=True)
class Textbook:
    """Cuts on the largest, second and third largest implausibility (3.4.7, 3.5.11, 3.5.12).

    ``cutoffs`` has one value, or None, for each of these. They hold for a target whose own cutoff
    is 3, and scale with it. With ``credible``, the implausibility is the least that the simulator
    could have within 3 emulator sd (4.6.22). A score of 1 is on the cutoff.
    """

    emulators: EmulatorSet
    goals: Goals
    cutoffs: tuple[float | None, ...]
    credible: bool = False

    def _ratios(self, prediction: Prediction, cutoff: float) -> Floats:
        own = cutoff * self.goals.cutoff / 3
        if self.credible:
            allowed = own * self.goals.sd + 3 * np.sqrt(prediction.variance)
            return self.goals.miss(prediction.mean) / allowed
        return implausibility(self.goals, prediction) / own

    def scores(self, latent: Prediction) -> Floats:
        return self.scores_in_units(self.emulators.unwarp(latent))

    def scores_in_units(self, prediction: Prediction) -> Floats:
        """Score predictions that are already in the outputs' own units."""
        worst = np.zeros(len(prediction.mean))
        for order, cutoff in enumerate(self.cutoffs[: len(self.goals.sd)], start=1):
            if cutoff is not None:
                ratios = self._ratios(prediction, cutoff)
                ranked = ratios.max(1) if order == 1 else np.partition(ratios, -order)[:, -order]
                worst = np.maximum(worst, ranked)
        return worst

    def blame(self, latent: Prediction) -> Floats:
        return self._ratios(self.emulators.unwarp(latent), 3.0)


class Multivariate(Textbook):
    """Cuts on (z - m)' (V + S)^-1 (z - m), with the errors' full covariances (3.5.13)."""

    def scores_in_units(self, prediction: Prediction) -> Floats:
        goals, (n, q) = self.goals, prediction.mean.shape
        errors = np.eye(q) if goals.correlation is None else goals.correlation
        total = np.sqrt(prediction.variance + goals.sd**2)
        gap, own, other = (
            (goals.value - prediction.mean) / total,
            np.sqrt(prediction.variance),
            goals.sd,
        )
        emulated, squares = self.emulators.correlation, np.empty(n)
        for rows in np.array_split(np.arange(n), n * q * q // 1_000_000 + 1):
            a, b = (own[rows] / total[rows])[:, None], (other / total[rows])[:, None]
            covariance = a.mT * emulated * a + b.mT * errors * b + 1e-12 * np.eye(q)
            solved = np.linalg.solve(covariance, gap[rows, :, None])[:, :, 0]
            squares[rows] = (gap[rows] * solved).sum(axis=1)
        return np.sqrt(np.abs(squares) / (self.cutoffs[0] or chdtri(q, 0.005)))


def _latent_intervals(emulators: EmulatorSet, goals: Goals) -> tuple[Floats, Floats]:
    """Warp the targets' intervals, and widen them where they lie beyond all the runs.

    Out there the warp is a guess. So each bound takes the more lenient of the warp and a soft
    tail, asinh of the excess in standard deviations.
    """
    lowest, highest, sd = np.array([output.seen for output in emulators.outputs]).T
    bounds = np.array(goals.interval)
    edges = bounds.clip(lowest, highest)
    values = emulators.warps.forward(np.vstack([bounds, edges, lowest, highest]))
    latent_sd = (values[5] - values[4]) / 4
    soft = values[2:4] + latent_sd * np.arcsinh((bounds - edges) / np.where(sd > 0, sd, 1.0))
    return np.fmin(values[0], soft[0]).clip(min=-_FAR), np.fmax(values[1], soft[1]).clip(max=_FAR)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _combined(
    logs: Floats, independence: Floats, mean: Floats, variance: Floats, lower: Floats, upper: Floats
) -> Floats:
    scores = np.empty(len(logs))
    for i in range(len(logs)):
        weighted, rest = 0.0, logs[i, 0] * (1 - independence[0])
        for j in range(len(independence)):
            weighted += logs[i, j] * independence[j]
            rest = min(rest, logs[i, j] * (1 - independence[j]))
        scores[i] = -(weighted + rest)
        if scores[i] < _ABSURD_SCORE:
            continue
        # Heavy tails alone would leave long arms, where one output fits and another is absurd.
        worst = 1.0
        for j in range(len(independence)):
            outside = max(lower[j] - mean[i, j], mean[i, j] - upper[j], 0.0)
            worst = max(worst, outside**2 / (_ABSURD**2 * variance[i, j]))
        scores[i] += 50 * np.log(worst)
    return scores


@dataclass(frozen=True)
class Joint:
    """Scores a point by minus the log of the chance that all its outputs match.

    Outputs whose emulators err together are not separate evidence, so each log chance is weighted
    by its ``independence``. The most telling output counts in full, since all cannot be likelier
    than one.
    """

    emulators: EmulatorSet
    goals: Goals
    independence: Floats

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Return the targets' intervals on the latent scales."""
        lower, upper = _latent_intervals(self.emulators, self.goals)
        return lower, np.maximum(upper, lower + _NARROWEST)

    def blame(self, latent: Prediction) -> Floats:
        """Return how many error scales each output's mean lies outside its interval."""
        lower, upper = self.bounds
        outside = np.maximum(lower - latent.mean, latent.mean - upper)
        return outside / np.sqrt(latent.variance / 2)

    def scores(self, latent: Prediction) -> Floats:
        mean, variance = (np.ascontiguousarray(part) for part in latent)
        logs = chance_within(mean, variance, *self.bounds)
        take_logs(logs.ravel())
        return _combined(logs, self.independence, mean, variance, *self.bounds)
