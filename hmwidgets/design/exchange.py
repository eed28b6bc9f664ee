"""Search for an optimal design among candidates: a greedy start, then Fedorov (1972) exchange.

Adding or removing a run changes each covariance by a matrix of rank one. One pass over the
covariances between candidates and points applies that change and prices every candidate, as if
the loss were linear in the variance. The best few are then judged by the loss itself.
"""

from typing import Protocol

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints
from hmwidgets.design.correlations import Correlations
from hmwidgets.progress import progress
from hmwidgets.threads import single_threaded_blas, thread_map

_SHORTLIST = 8
_NOISE = 1e-5
_SMALLEST_GAIN = 0.02  # of the loss, for another round of exchanges to be worth making


@njit(cache=True, nogil=True, fastmath=True)
def _update_and_price(cross: Floats, down: Floats, along: Floats, weights: Floats) -> Floats:
    prices = np.empty(cross.shape[:2])
    for g in range(cross.shape[0]):
        for c in range(cross.shape[1]):
            row, total = cross[g, c], np.float32(0)
            for k in range(len(down)):
                factor, change = down[k, g, c], along[k, g]
                for i in range(len(row)):
                    row[i] += factor * change[i]
            for i in range(len(row)):
                total += weights[g, i] * row[i] * row[i]
            prices[g, c] = total
    return prices


class Beliefs:
    """Each group's correlations among candidates and points, adjusted by the runs now in place.

    ``x`` holds ``count`` candidates and then the points, and ``left`` the share of variance left
    at each. Runs occupy numbered slots.
    """

    def __init__(
        self, correlations: Correlations, x: Floats, variance: Floats, count: int, slots: int
    ) -> None:
        groups, self.count = len(correlations.functions), count
        self._prior = np.empty((groups, count, len(x)), np.float32)

        def fill(g: int) -> float:
            self._prior[g] = correlations.of_first(g, x, variance, count)
            # A nearly exact emulator's covariance is mostly rounding, which noise must cover.
            some = min(self.count, 150)
            lowest = np.linalg.eigvalsh(self._prior[g, :some, :some].astype(float))[0]
            return max(_NOISE, -20 * lowest)

        self.noise = np.array(thread_map(fill, range(groups)))[:, None]
        self.left = np.ones((groups, len(x)))
        self._cross = self._prior[:, :, self.count :].copy()
        self._rows = np.zeros((groups, slots, len(x)))
        self._precision = np.zeros((groups, slots, slots))
        self._changes: list[tuple[Floats, Floats]] = []

    @property
    def at_candidates(self) -> Floats:
        """The variance that a run at each candidate would have."""
        return np.maximum(self.left[:, : self.count], 0) + self.noise

    @property
    def at_points(self) -> Floats:
        return self.left[:, self.count :]

    def _change(self, covariance: Floats, weights: Floats, per_pivot: Floats) -> None:
        scaled = covariance * per_pivot
        self.left -= scaled * covariance
        self._precision += weights[:, :, None] * (weights * per_pivot)[:, None]
        self._changes.append((-scaled[:, : self.count], covariance[:, self.count :]))

    def add(self, slot: int, candidate: int) -> None:
        """Put a run in an empty slot."""
        weights = -(self._precision @ self._rows[:, :, candidate, None])[..., 0]
        self._rows[:, slot], weights[:, slot] = self._prior[:, candidate], 1
        covariance = (weights[:, None] @ self._rows)[:, 0]
        self._change(covariance, weights, 1 / self.at_candidates[:, [candidate]])

    def remove(self, slot: int) -> None:
        """Empty a slot."""
        weights = self._precision[:, slot].copy()
        self._change((weights[:, None] @ self._rows)[:, 0], weights, -1 / weights[:, [slot]])
        self._precision[:, slot] = self._precision[:, :, slot] = 0

    def resolved(self, weights: Floats) -> Floats:
        """Return the weighted sum over groups and points of what each candidate would resolve."""
        changes = self._changes or [(0 * self.at_candidates, 0 * self.at_points)]
        down, along = (np.array(part, np.float32) for part in zip(*changes, strict=True))
        self._changes = []
        scaled = np.ascontiguousarray(weights / (weights.max() or 1.0), np.float32)
        return (_update_and_price(self._cross, down, along, scaled) / self.at_candidates).sum(0)

    def left_after(self, candidate: int) -> Floats:
        """Return what one more run would leave at the points. Call ``resolved`` first."""
        pivot = np.maximum(self.left[:, [candidate]], 0) + self.noise
        return self.at_points - self._cross[:, candidate] ** 2 / pivot


class Objective(Protocol):
    """What a design is to achieve."""

    def merits(self, beliefs: Beliefs) -> Floats:
        """Return roughly how good each candidate would be as the next run."""

    def loss_after(self, beliefs: Beliefs, candidate: int) -> float:
        """Return a positive loss with this run added, to compare candidates exactly."""


def search(beliefs: Beliefs, objective: Objective, n: int, fixed: int, rounds: int) -> Ints:
    """Return n distinct candidates, to be run beside the first ``fixed`` candidates.

    With no ``rounds`` of exchange, each run is the best addition to those before it.
    """
    chosen, free = np.full(n, -1), np.arange(beliefs.count) >= fixed
    for k in range(fixed):
        beliefs.add(n + k, k)
    with single_threaded_blas(), progress("Choosing runs", n * (1 + rounds), "run") as bar:
        for _ in range(1 + rounds):
            gain = 0.0
            for slot, old in enumerate(chosen):
                if old >= 0:
                    beliefs.remove(slot)
                order = np.argsort(-objective.merits(beliefs), kind="stable")
                options = [old] * int(old >= 0) + list(order[free[order]][:_SHORTLIST])
                losses = np.array([objective.loss_after(beliefs, c) for c in options])
                gain += 1 - losses.min() / (losses[0] or 1.0) if old >= 0 else np.inf
                chosen[slot] = options[losses.argmin()]
                free[options[0]], free[chosen[slot]] = True, False
                beliefs.add(slot, chosen[slot])
                bar.update()
            if gain < _SMALLEST_GAIN:
                break
    return chosen
