"""Emulators built on other emulators: for stochastic simulators, and for very many outputs."""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.process import same_point
from hmwidgets.emulate.protocol import Prediction


def _covariance_in_units(parts: EmulatorSet, a: Floats, b: Floats, index: int) -> Floats:
    """Return the latent correlation, rescaled to the output's own standard deviations."""
    one = parts.select(np.array([index]))
    gain_a, gain_b = (np.sqrt(one.predict(x).variance / one.latent(x).variance) for x in (a, b))
    return gain_a * parts.covariance(a, b, index) * gain_b.T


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
        scatter = self.scatter(self.parts.predict(a)) * same_point(a, b)
        return _covariance_in_units(self.parts, a, b, 0) + scatter


@dataclass(frozen=True)
class Basis:
    """Outputs = centre + scores @ vectors, plus the ``truncation`` variance that this leaves out."""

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
            total = total + weight**2 * _covariance_in_units(self.scores, a, b, k)
        return total
