"""What the exchange search minimises: Psi, or a function of variance (Jackson 2018, 2.5.8)."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints
from hmwidgets.design.criterion import Windows
from hmwidgets.design.exchange import Beliefs
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.threads import thread_map

_KNOTS = 13


@dataclass(frozen=True)
class MeanVariance:
    """V-optimality. ``variance`` is each group's, now, at each point."""

    variance: Floats

    def merits(self, beliefs: Beliefs) -> Floats:
        return beliefs.resolved(self.variance)

    def loss_after(self, beliefs: Beliefs, candidate: int) -> float:
        return float((self.variance * beliefs.left_after(candidate).clip(0)).sum())


@dataclass(frozen=True)
class OwnVariance:
    """Runs where the variance is largest. ``variance`` is each group's, now, at each candidate.

    With ``counts``, the outputs per group, it is their product that counts and not their sum. That
    maximises det Var[runs], and so minimises the determinant left over the other candidates, which
    is D-optimality.
    """

    variance: Floats
    counts: Ints | None = None

    def merits(self, beliefs: Beliefs) -> Floats:
        variance = self.variance * beliefs.at_candidates
        if self.counts is None:
            return variance.sum(axis=0)
        return np.exp(self.counts @ np.log(variance) / self.counts.sum())

    def loss_after(self, beliefs: Beliefs, candidate: int) -> float:
        return float(1 / self.merits(beliefs)[candidate])


@njit(cache=True, nogil=True, fastmath=True)
def _look_up(table: Floats, left: Floats, group: Ints) -> Floats:
    """Return, per group and point, the chances that its outputs all pass, and pass and match."""
    result = np.ones((2, *left.shape))
    for j in range(len(group)):
        for i in range(left.shape[1]):
            share = min(max(left[group[j], i], 0.0), 1.0)
            place = (np.sqrt(share) - np.sqrt(1 - share) + 1) * (_KNOTS - 1) / 2
            k = min(int(place), _KNOTS - 2)
            for term in range(2):
                low, high = table[j, i, k, term], table[j, i, k + 1, term]
                result[term, group[j], i] *= low + (place - k) * (high - low)
    return result


class Misclassification:
    """Psi under the maximum rule, as a weighted sum over points, from a table of the chances.

    The chances change as the roots of the shares r and 1 - r of variance left and resolved, so the
    table's knots are evenly spaced in sqrt(r) - sqrt(1 - r).
    """

    def __init__(self, windows: Windows, now: Prediction, weights: Floats, group: Ints) -> None:
        shares = np.sin(np.pi / 4 + np.arcsin(np.linspace(-1, 1, _KNOTS) / np.sqrt(2))) ** 2
        chances = thread_map(lambda share: windows.by_output(now, share)[:2], shares)
        self._table = np.ascontiguousarray(np.transpose(chances, (3, 2, 0, 1)), np.float32)
        self._weights, self._group = weights, group
        self._matching = windows.matching(now).prod(axis=1)

    def _chances(self, left: Floats) -> Floats:
        return _look_up(self._table, np.ascontiguousarray(left), self._group)

    def merits(self, beliefs: Beliefs) -> Floats:
        """Weigh each group and point by what halving its variance would gain.

        The slope itself would see only the points that are now on the very edge of the cut.
        """
        left = np.maximum(beliefs.at_points, 1e-9)
        now, halved = self._chances(left), self._chances(left / 2)
        others = np.ones_like(now)
        others[:, 1:] = np.cumprod(now[:, :-1], axis=1)
        others[:, :-1] *= np.cumprod(now[:, :0:-1], axis=1)[:, ::-1]
        kept, both = others * (now - halved)
        return beliefs.resolved(self._weights * np.maximum(kept - 2 * both, 0) / left)

    def loss_after(self, beliefs: Beliefs, candidate: int) -> float:
        kept, both = self._chances(beliefs.left_after(candidate)).prod(axis=1)
        return float(self._weights @ np.maximum(kept - 2 * both + self._matching, 0))
