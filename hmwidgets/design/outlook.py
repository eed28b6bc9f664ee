"""What a wave's emulators expect of further runs, and the designs that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.design.correlations import Correlations
from hmwidgets.design.criterion import Terms, Windows
from hmwidgets.design.exchange import Beliefs, search
from hmwidgets.design.objectives import MeanVariance, Misclassification, OwnVariance
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.rules import Rule

MOST_RUNS = 2000
MOST_OUTPUTS = 40
POINTS = 2000
_FEWEST_POINTS = 300
_WORK = 2e9  # updates of a covariance, in one round over the design
_ROUNDS = 2
_LARGEST_INVERSES = 2e6  # numbers


def candidates_for(n: int) -> int:
    """Return how many candidates an optimal design of n runs is chosen from."""
    return max(1000, 2 * n)


def variance_design(
    method: str,
    correlations: Correlations,
    x: Floats,
    variance: Floats,
    count: int,
    n: int,
    fixed: int,
    *,
    unit: Floats | float = 1.0,
) -> Ints:
    """Choose n candidates beside the first ``fixed``: "v-optimal", "d-optimal" or "max-variance".

    ``x`` holds ``count`` candidates and then points. Each output's variance counts in its ``unit``.
    """
    total = count + (method == "v-optimal") * _affordable_points(correlations, count, n)
    beliefs = Beliefs(correlations, x[:total], variance[:total], count, n + fixed)
    member = correlations.group == np.arange(len(correlations.functions))[:, None]
    at_candidates, at_points = np.split((variance[:total] / unit).T, [count], axis=1)
    if method == "v-optimal":
        return search(beliefs, MeanVariance(member @ at_points), n, fixed, _rounds(correlations, n))
    if method == "max-variance":
        return search(beliefs, OwnVariance(member @ at_candidates), n, fixed, 0)
    sizes = member.sum(axis=1)
    typical = np.exp(member @ np.log(at_candidates) / sizes[:, None])
    return search(beliefs, OwnVariance(typical, sizes), n, fixed, _rounds(correlations, n))


def _rounds(correlations: Correlations, n: int) -> int:
    """Return the rounds of exchange: none where each step must update too large an inverse."""
    return _ROUNDS if len(correlations.functions) * n**2 <= _LARGEST_INVERSES else 0


def _affordable_points(correlations: Correlations, candidates: int, n: int) -> int:
    affordable = _WORK / (len(correlations.functions) * candidates * max(n, 50))
    return int(np.clip(affordable, _FEWEST_POINTS, POINTS))


def _by_importance(size: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Return about ``count`` rows, favouring large ``size``, and weights that undo the favour."""
    chance = size / (size.mean() or 1.0) + 0.02
    for _ in range(20):
        chance = np.minimum(chance * count / chance.sum(), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + rng.random()), prepend=0))
    return rows, 1 / (chance[rows] * len(size))


def _most_telling(chances: Floats) -> Ints:
    """Choose outputs in turn by how much they lower each point's least chance of a match."""
    least, chosen = np.ones((len(chances), 1)), list[int]()
    for _ in range(MOST_OUTPUTS):
        after = np.minimum(least, chances).mean(axis=0)
        after[chosen] = np.inf
        chosen.append(int(after.argmin()))
        least = np.minimum(least, chances[:, chosen[-1:]])
    return np.sort(chosen)


@dataclass(frozen=True)
class Outlook:
    """Emulators, their rule, and a uniform ``sample`` of the region in random order."""

    emulators: EmulatorSet
    windows: Windows
    sample: Floats

    @classmethod
    def of(cls, rule: Rule, sample: Floats) -> Outlook:
        """Take the rule's outputs: at most ``MOST_OUTPUTS``, those that tell most."""
        emulators, windows = rule.emulators, Windows.of(rule)
        if len(emulators.outputs) > MOST_OUTPUTS:
            telling = _most_telling(windows.matching(emulators.latent(sample[:POINTS])))
            emulators, windows = emulators.select(telling), windows.select(telling)
        return cls(emulators, windows, sample)

    @cached_property
    def correlations(self) -> Correlations:
        return Correlations.of(self.emulators, self.sample)

    def terms(self, points: Floats, design: Floats, sizes: Sequence[int]) -> list[Terms]:
        """Return the terms of Psi at each point, after each number of the design's first runs."""
        x = np.concatenate([design, points])
        both = self.emulators.latent(x)
        now = Prediction(*(part[len(design) :] for part in both))
        shares = self.correlations.left(x, both.variance, len(design), sizes)
        return [self.windows.terms(now, left) for left in shares]

    def choose(
        self,
        method: str,
        candidates: Floats,
        n: int,
        fixed: int,
        rng: np.random.Generator,
        *,
        nested: bool = False,
    ) -> Ints:
        """Choose n candidates, to be run beside the first ``fixed``.

        The first runs of a ``nested`` optimal design are a good design of their own.
        """
        correlations, count = self.correlations, len(candidates)
        x = np.concatenate([candidates, self.sample[: POINTS * (4 if method == "optimal" else 1)]])
        mean, variance = self.emulators.latent(x)
        if method != "optimal":
            # Outputs count alike when each is measured against its own spread over the region.
            unit = mean.var(axis=0) + variance.mean(axis=0)
            return variance_design(method, correlations, x, variance, count, n, fixed, unit=unit)
        # Points whose verdict is already safe say nothing about where to run.
        doubt = self.windows.terms(Prediction(mean[count:], variance[count:]), np.array(0.3)).loss
        points, weights = _by_importance(doubt, _affordable_points(correlations, count, n), rng)
        now = Prediction(mean[count + points], variance[count + points])
        objective = Misclassification(self.windows, now, weights, correlations.group)
        rows = np.concatenate([np.arange(count), count + points])
        beliefs = Beliefs(correlations, x[rows], variance[rows], count, n + fixed)
        return search(beliefs, objective, n, fixed, 0 if nested else _rounds(correlations, n))
