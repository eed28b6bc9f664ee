"""A region of the unit cube, as the points that pass each of a list of cuts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hmwidgets.arrays import Floats, Ints, Mask


class Slopes(Protocol):
    """Smooth outputs at n points, with shape (n, q), and their gradients, (n, q, d)."""

    def values(self, x: Floats) -> Floats: ...

    def gradients(self, x: Floats) -> Floats: ...

    def select(self, columns: Ints) -> Slopes: ...


@dataclass(frozen=True)
class Cut:
    """Keeps the points whose score is at most the threshold.

    ``cost`` is work per point. ``slopes``, of the outputs behind the score, only speed up sampling.
    """

    score: Callable[[Floats], Floats]
    threshold: float
    cost: float = 1e3
    slopes: Slopes | None = None

    def keeps(self, x: Floats) -> Mask:
        """Return which points stay."""
        if len(x) == 0 or np.isinf(self.threshold):
            return np.full(len(x), self.threshold > 0)
        return self.score(x) <= self.threshold


def count_passed(tests: Sequence[Callable[[Floats], Mask]], x: Floats) -> Ints:
    """Return how many tests each point passes before one stops it. No later test sees it."""
    passed, alive = np.zeros(len(x), np.intp), np.arange(len(x))
    for keeps in tests:
        alive = alive[keeps(x[alive])]
        passed[alive] += 1
    return passed


def depth(cuts: Sequence[Cut], x: Floats) -> Ints:
    """Return how many cuts in turn each point passes."""
    return count_passed([cut.keeps for cut in cuts], x)


def cheapest_first(cuts: Sequence[Cut]) -> list[Cut]:
    """Order cuts for a quick verdict: by rough cost, and then the newest, tightest, first."""
    newest_first = cuts[::-1]
    return sorted(newest_first, key=lambda cut: round(np.log10(cut.cost)))


def contains(cuts: Sequence[Cut], x: Floats) -> Mask:
    """Return which points pass every cut."""
    return depth(cheapest_first(cuts), x) == len(cuts)


def all_of(cuts: Sequence[Cut]) -> Cut:
    """Return one cut that keeps what all of these keep."""
    if len(cuts) == 1:
        return cuts[0]
    return Cut(
        lambda x: 1.0 * ~contains(cuts, x), 0.5, sum(cut.cost for cut in cuts), cuts[-1].slopes
    )
