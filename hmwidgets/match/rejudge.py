"""Which points of a cloud are plausible under other judgements than those that the waves had.

A point of the region is judged again by the last wave, whose emulators know it best. A point that
was ruled out comes back if the wave that cut it, and every later wave, would now keep it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.match.budget import affordable
from hmwidgets.match.cloud import Cloud
from hmwidgets.match.cutting import HOPELESS
from hmwidgets.match.rules import Joint, Textbook

_FAR_SCORE = 1e6
_UNCUT_SHARE = 0.99


@dataclass(frozen=True)
class Judge:
    """One wave's rule over some of its emulators. With no columns it keeps every point."""

    rule: Joint | Textbook
    columns: Ints
    names: list[str]
    budget: float
    spent: float

    def may_remove(self, other: "Judge") -> bool:
        """Return whether this judge could rule out a point that ``other`` keeps."""
        mine, theirs = self.rule, other.rule
        if len(self.columns) == 0:
            return False
        if type(mine) is not type(theirs) or not set(self.columns) <= set(other.columns):
            return True
        goals = theirs.goals.select(np.searchsorted(other.columns, self.columns))
        if (mine.goals.sd < goals.sd).any() or (mine.goals.cutoff < goals.cutoff).any():
            return True
        if (mine.goals.value != goals.value).any() or (mine.goals.side != goals.side).any():
            return True
        if isinstance(mine, Textbook) and isinstance(theirs, Textbook):
            pairs = zip(mine.cutoffs, theirs.cutoffs, strict=True)
            lower = any((own or np.inf) < (given or np.inf) for own, given in pairs)
            return lower or mine.credible != theirs.credible
        return self.budget > other.budget

    def scores(self, cloud: Cloud, wave: int, rows: Ints) -> Floats:
        """Return the rule's scores, from the cloud's stored predictions."""
        if len(self.columns) == 0 or len(rows) == 0:
            return np.zeros(len(rows))
        if isinstance(self.rule, Textbook):
            return cloud.map(self.rule.scores_in_units, wave, rows, self.columns, in_units=True)
        return cloud.map(self.rule.scores, wave, rows, self.columns)

    def threshold(self, scores: Floats, weights: Floats) -> float:
        """Return the highest score to keep, given the scores of a sample of the region before."""
        if isinstance(self.rule, Textbook) or len(self.columns) == 0:
            return 1.0
        if len(scores) == 0:
            return np.inf
        # One hopeless point of no weight gives a threshold even where no real point is worth cutting.
        scores, weights = np.append(scores, scores.max() + _FAR_SCORE), np.append(weights, 0.0)
        return affordable(scores, weights, self.budget, self.spent)[0]


class _Change(NamedTuple):
    """What new judgements may do in one wave."""

    removes: bool
    readmits: bool

    def open_to(self, level: Ints, wave: int) -> tuple[Mask, Mask]:
        """Return which points may pass this wave, and which of those it must look at."""
        possible = (level != wave) | self.readmits
        return possible, possible & ((level <= wave) | self.removes)


class Rejudging:
    """A cloud, with the judges and thresholds that made it."""

    def __init__(self, cloud: Cloud, judges: Sequence[Judge], thresholds: Sequence[float]) -> None:
        self.cloud, self.judges, self._stored = cloud, judges, thresholds
        self._offsets: dict[int, float] = {}

    def _offset(self, wave: int) -> float:
        """Return how far a joint cut's real threshold lies above the one that the pilot gives it.

        The real one knew of more points, of matching runs and of the emulators' vagueness.
        """
        cloud, judge, stored = self.cloud, self.judges[wave], self._stored[wave]
        if not isinstance(judge.rule, Joint) or len(judge.columns) == 0 or stored == -np.inf:
            return 0.0
        if wave not in self._offsets:
            inside = cloud.level[cloud.pilot] >= wave
            scores = judge.scores(cloud, wave, cloud.pilot[inside])
            weights = cloud.pilot_weights[inside]
            planned = judge.threshold(scores, weights)
            if stored == np.inf:
                edge = np.quantile(scores, _UNCUT_SHARE, weights=weights, method="inverted_cdf")
                stored = max(planned, edge)
            self._offsets[wave] = stored - planned
        return self._offsets[wave]

    def _changes(self, judges: Sequence[Judge]) -> list[_Change]:
        changes, covered = [], set[str]()
        for wave in reversed(range(len(judges))):
            new, old = judges[wave], self.judges[wave]
            # An earlier wave keeps its say over the region only for outputs that no later one cut on.
            stands = not set(new.names) <= covered
            if self._stored[wave] < np.inf:
                covered |= set(new.names)
            changes.append(_Change(stands and new.may_remove(old), old.may_remove(new)))
        return changes[::-1]

    def _thresholds(self, judges: Sequence[Judge], changes: list[_Change]) -> list[float]:
        """Replay the waves on the pilot, so that each budget is spent on the region before it."""
        cloud, thresholds = self.cloud, list(self._stored)
        rows, weights, loosened = cloud.pilot, cloud.pilot_weights, False
        for wave, (judge, change) in enumerate(zip(judges, changes, strict=True)):
            passes, looked_at = change.open_to(cloud.level[rows], wave)
            joint = isinstance(judge.rule, Joint)
            loosened |= change.readmits
            if loosened or change.removes:
                scores = judge.scores(cloud, wave, rows)
                thresholds[wave] = judge.threshold(scores, weights) + joint * self._offset(wave)
                passes &= ~looked_at | (scores <= thresholds[wave])
            rows, weights = rows[passes], weights[passes]
        return thresholds

    def _hopeless(self, judge: Judge, wave: int, rows: Ints) -> bool:
        """The budget is relative, so the joint rule needs this test to say that nothing matches."""
        if not isinstance(judge.rule, Joint) or len(judge.columns) == 0:
            return False
        for some in (rows[:: len(rows) // 200 + 1], rows):
            blame = self.cloud.map(judge.rule.blame, wave, some, judge.columns)
            if (blame.max(axis=1) <= HOPELESS).any():
                return False
        return True

    def judge(self, judges: Sequence[Judge]) -> tuple[Ints, list[float]]:
        """Return the rows of the points that are plausible now, and each wave's threshold."""
        cloud, changes = self.cloud, self._changes(judges)
        thresholds = self._thresholds(judges, changes)
        rows = np.flatnonzero(np.array([*(c.readmits for c in changes), True])[cloud.level])
        # The last wave is the most selective, so the others see few points.
        for wave in reversed(range(len(judges))):
            passes, looked_at = changes[wave].open_to(cloud.level[rows], wave)
            scores = judges[wave].scores(cloud, wave, rows[looked_at])
            passes[looked_at] = scores <= thresholds[wave]
            rows = rows[passes]
            doubtful = changes[wave].removes or self._stored[wave] == -np.inf
            if doubtful and len(rows) and self._hopeless(judges[wave], wave, rows):
                rows = rows[:0]
        return rows, thresholds
