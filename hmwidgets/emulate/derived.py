"""Emulators built on other emulators: for stochastic simulators, and for very many outputs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from hmwidgets.arrays import Floats
from hmwidgets.emulate import student
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.process import same_point
from hmwidgets.emulate.protocol import Prediction


@dataclass(frozen=True)
class Stochastic:
    """Predicts a single run of a stochastic output, from emulators of its mean and log variance."""

    parts: EmulatorSet

    @property
    def cost(self) -> float:
        return self.parts.cost

    @staticmethod
    def scatter(parts: Prediction) -> Floats:
        """Return the expected variance between replicates."""
        return np.exp(parts.mean[:, 1:] + np.minimum(parts.variance[:, 1:], 2) / 2)

    @classmethod
    def combine(cls, parts: Prediction) -> Prediction:
        """Add the scatter between replicates to the uncertainty about their mean."""
        return Prediction(parts.mean[:, :1], parts.variance[:, :1] + cls.scatter(parts))

    def predict(self, x: Floats) -> Prediction:
        return self.combine(self.parts.predict(x))

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        return self.parts.covariance_in_units(a, b, 0) + self.scatter_at(a) * same_point(a, b)

    def scatter_at(self, x: Floats) -> Floats:
        return self.scatter(self.parts.predict(x))


@dataclass(frozen=True)
class TwoModes:
    """A stochastic output whose runs fall in two groups, as when an epidemic may die out.

    ``odds`` emulates the log odds of the high group. With an ``aim``, each point is predicted by
    the group likelier to give that value, so that a rare outcome which matches is not averaged
    away. Without one, it is predicted by the whole mixture.
    """

    low: Stochastic
    high: Stochastic
    odds: EmulatorSet
    aim: float | None

    @property
    def cost(self) -> float:
        return self.low.cost + self.high.cost + self.odds.cost

    def _chance_of_high(self, x: Floats, low: Prediction, high: Prediction) -> Floats:
        log_odds = self.odds.predict(x).mean
        if self.aim is None:
            return expit(log_odds)
        aim = np.array(self.aim)
        return 1.0 * (log_odds + student.log_density(aim, *high) > student.log_density(aim, *low))

    def predict(self, x: Floats) -> Prediction:
        low, high = self.low.predict(x), self.high.predict(x)
        p, gap = self._chance_of_high(x, low, high), high.mean - low.mean
        variance = (1 - p) * low.variance + p * high.variance + p * (1 - p) * gap**2
        return Prediction(low.mean + p * gap, variance)

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        pa, pb = (
            self._chance_of_high(x, self.low.predict(x), self.high.predict(x)) for x in (a, b)
        )
        shared = (1 - pa) * self.low.covariance(a, b, 0) * (1 - pb.T)
        shared += pa * self.high.covariance(a, b, 0) * pb.T
        return np.where(same_point(a, b), self.predict(a).variance, shared)

    def scatter_at(self, x: Floats) -> Floats:
        p = self._chance_of_high(x, self.low.predict(x), self.high.predict(x))
        return (1 - p) * self.low.scatter_at(x) + p * self.high.scatter_at(x)


def unaimed(emulators: EmulatorSet) -> EmulatorSet:
    """Return the emulators that predict any run, not only one that might match."""
    members = (replace(m, aim=None) if isinstance(m, TwoModes) else m for m in emulators.members)
    return replace(emulators, members=tuple(members))


def scatter_of(emulators: EmulatorSet, x: Floats) -> Floats:
    """Return the part of each output's variance that is the simulator's own, in its units."""
    scatter, features = np.zeros((len(x), len(emulators.outputs))), emulators.grid.features(x)
    for j, output in enumerate(emulators.outputs):
        if isinstance(member := emulators.members[output.member], Stochastic | TwoModes):
            scatter[:, [j]] = member.scatter_at(features) * output.warp.span**2
    return scatter


def is_stochastic(emulators: EmulatorSet) -> bool:
    """Say whether replicates of any output were seen to differ."""
    return any(isinstance(member, Stochastic | TwoModes) for member in emulators.members)


@dataclass(frozen=True)
class Basis:
    """Outputs = centre + scores @ vectors, plus the ``truncation`` variance of the rest."""

    scores: EmulatorSet
    centre: Floats
    vectors: Floats
    truncation: Floats

    @property
    def cost(self) -> float:
        return self.scores.cost + 2 * self.vectors.size

    def combine(self, scores: Prediction) -> Prediction:
        """Return the outputs that these scores imply."""
        variance = scores.variance @ self.vectors**2 + self.truncation
        return Prediction(self.centre + scores.mean @ self.vectors, variance)

    def predict(self, x: Floats) -> Prediction:
        return self.combine(self.scores.predict(x))

    def covariance(self, a: Floats, b: Floats, output: int) -> Floats:
        total = self.truncation[output] * same_point(a, b)
        for k, weight in enumerate(self.vectors[:, output]):
            total = total + weight**2 * self.scores.covariance_in_units(a, b, k)
        return total
