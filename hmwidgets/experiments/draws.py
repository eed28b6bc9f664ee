"""Possible observations of every candidate, drawn once so that rankings do not jitter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.experiments.setting import Errors, Sample, Trial, from_normal
from hmwidgets.threads import thread_map
lazy from hmwidgets.experiments import survivors

_CELLS_PER_BLOCK = 160_000


@dataclass(frozen=True, eq=False)
class Draws:
    """Each draw takes one of the sample's ``points`` as the truth, and adds an error (6.3.29).

    ``truth`` indexes the whole sample. ``scores`` are standard normal, of shape (parts, candidates,
    draws): the first part is independent between candidates, and a second is correlated.
    """

    sample: Sample
    errors: Errors
    points: Ints
    truth: Ints
    scores: Floats

    @classmethod
    def of(cls, sample: Sample, errors: Errors, count: int, rng: np.random.Generator) -> Draws:
        """Make at least ``count`` draws. Points take equal turns, with errors in opposite pairs."""
        truth = rng.permutation(sample.size)[:count]
        turns, parts = -(-count // len(truth)), 1 if errors.mixing is None else 2
        scores = rng.standard_normal((parts, len(sample.outputs), -(-turns // 2) * len(truth)))
        if errors.mixing is not None:
            scores[1] = errors.mixing @ scores[1]
        scores = np.concatenate([scores, -scores], axis=2)[..., : turns * len(truth)]
        return cls(sample, errors, np.arange(sample.size), np.tile(truth, turns), scores)

    def within(self, points: Ints) -> Draws:
        """Return what would have been drawn had the sample held only these points."""
        kept = np.isin(self.truth, points)
        return replace(self, points=points, truth=self.truth[kept], scores=self.scores[..., kept])

    def at_points(self, values: Floats) -> Floats:
        """Return the rows of ``values`` that belong to the points."""
        return values[self.points]

    @property
    def is_whole(self) -> bool:
        return len(self.points) == self.sample.size

    @cached_property
    def outputs(self) -> Floats:
        return (
            self.sample.outputs if self.is_whole else self.sample.outputs.take(self.points, axis=1)
        )

    @cached_property
    def _order(self) -> Ints:
        return self.sample.order if self.is_whole else np.argsort(self.outputs, axis=1)

    def _emulator_variance(self, which: Ints, points: Ints) -> Floats:
        variance = self.sample.variance
        return np.zeros((len(which), 1)) if variance is None else variance[np.ix_(which, points)]

    def _observe(self, which: Ints, times: Ints | int) -> tuple[Floats, Ints]:
        lasting = self.errors.sd[which, None]
        own = self.errors.averaging_variance(which, times)[:, None]
        own = np.sqrt(own + self._emulator_variance(which, self.truth))
        total, scores = np.hypot(lasting, own), self.scores[0, which]
        if len(self.scores) == 2:
            scores = (own * scores + lasting * self.scores[1, which]) / total
        z = self.sample.outputs[which].take(self.truth, axis=1)
        z += total * from_normal(scores, self.errors.df)
        return z, np.argsort(z, axis=1)

    @cached_property
    def _observed_once(self) -> tuple[Floats, Ints]:
        return self._observe(np.arange(len(self.outputs)), 1)

    def _intervals(self, which: Ints, times: Ints | int, cutoff: float) -> list[Floats]:
        """Return the first six arguments of ``sweep``."""
        variance = self._emulator_variance(which, self.points)
        reach = cutoff * np.hypot(self.errors.total_sd(which, times)[:, None], np.sqrt(variance))
        outputs, arguments = self.outputs[which], []
        for end in (outputs - reach, outputs + reach):
            arguments += [end, self._order[which] if reach.shape[1] == 1 else np.argsort(end)]
        if np.all(times == 1):
            return arguments + [part[which] for part in self._observed_once]
        return arguments + list(self._observe(which, times))

    def over_survivors(
        self,
        trial: Trial,
        features: Floats | None,
        cutoff: float,
        use: Callable[[Floats], Floats],
    ) -> Floats:
        """Return ``use`` of the survivors' count and summed features, per design and draw."""
        n, additions = len(self.points), np.array(trial.additions, np.intp)
        blank = np.empty((n, 0))
        features = blank if features is None else np.ascontiguousarray(features)
        alive = np.full((len(self.truth) if trial.base else 1, -(-n // 64)), ~np.uint64(0))
        sweep: Callable[..., Floats] = survivors.sweep
        if trial.base:
            sweep(*self._intervals(*trial.members, cutoff), blank, alive, survivors.NARROW)
        mode = survivors.AMONG if trial.base else survivors.ALONE
        size = max(1, _CELLS_PER_BLOCK // max(n, len(self.truth) * (1 + features.shape[1])))

        def block(start: int) -> Floats:
            intervals = self._intervals(additions[start : start + size], trial.times, cutoff)
            return use(sweep(*intervals, features, alive, mode))

        first = block(0)  # fills the caches before the threads share them
        return np.concatenate([first, *thread_map(block, range(size, len(additions), size))])
