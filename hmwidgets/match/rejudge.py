"""Which points of a cloud are plausible under other judgements than those that the waves had.

The last wave's emulators are the best, so that wave judges every point again. So does an earlier
one that cut on an output which no later wave did. These waves *stand*. A point that was ruled out
comes back only if they keep it, and so does the wave that cut it, which was trained where it lies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.match.budget import affordable
from hmwidgets.match.cloud import Cloud
from hmwidgets.match.emptiness import HOPELESS
from hmwidgets.match.projection import spread_rows
from hmwidgets.match.rules import Joint, Multivariate, Textbook

_FAR_SCORE = 1e6
_UNCUT_SHARE = 0.99
_STANDING_POINTS = 4000
_VETO_POINTS = 500


@dataclass(frozen=True)
class Judge:
    """One wave's rule over some of its emulators. With no columns it keeps every point."""

    rule: Joint | Textbook
    columns: Ints
    names: list[str]
    budget: float
    spent: float

    @property
    def joint(self) -> bool:
        return isinstance(self.rule, Joint) and len(self.columns) > 0

    def may_remove(self, other: Judge) -> bool:
        """Return whether this judge could rule out a point that ``other`` keeps."""
        mine, theirs = self.rule, other.rule
        if len(self.columns) == 0:
            return False
        if type(mine) is not type(theirs) or not set(self.names) <= set(other.names):
            return True
        goals = theirs.goals
        if self.names != other.names:
            goals = goals.select(np.searchsorted(other.columns, self.columns))
        if (mine.goals.sd < goals.sd).any() or (mine.goals.cutoff < goals.cutoff).any():
            return True
        if (mine.goals.value != goals.value).any() or (mine.goals.side != goals.side).any():
            return True
        if isinstance(mine, Multivariate) and isinstance(theirs, Multivariate):
            # With correlated errors, a change in either direction can move a point either way.
            alike = self.names == other.names and mine.cutoffs == theirs.cutoffs
            return not (alike and np.array_equal(mine.goals.sd, goals.sd))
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
        """Return the joint rule's threshold, given scores over the region before the wave."""
        if len(scores) == 0:
            return np.inf
        # A hopeless point of no weight gives a threshold even where no real one is worth cutting.
        scores, weights = np.append(scores, scores.max() + _FAR_SCORE), np.append(weights, 0.0)
        return affordable(scores, weights, self.budget, self.spent)[0]


class Rejudging:
    """A cloud, with the judges and thresholds that made it."""

    def __init__(self, cloud: Cloud, judges: Sequence[Judge], thresholds: Sequence[float]) -> None:
        self.cloud, self.judges, self._stored = cloud, judges, thresholds
        self._anchors: dict[tuple[int, int], tuple[Ints, Floats, float]] = {}

    def _anchor(self, wave: int, size: int) -> tuple[Ints, Floats, float]:
        """Return rows and weights that sample the region before a wave, and an offset.

        That is how far a joint cut's real threshold lies above the one that they give it. The real
        one knew of matching runs, and of the emulators' vagueness.
        """
        if (wave, size) not in self._anchors:
            cloud, judge, stored = self.cloud, self.judges[wave], self._stored[wave]
            rows = np.flatnonzero(cloud.level >= wave)
            weights, offset = cloud.weights[rows], 0.0
            if len(rows) > size:
                picked, counts = np.unique(spread_rows(weights, size), return_counts=True)
                rows, weights = rows[picked], counts.astype(float)
            if judge.joint and stored > -np.inf and len(rows):
                scores = judge.scores(cloud, wave, rows)
                planned = judge.threshold(scores, weights)
                edge = np.quantile(scores, _UNCUT_SHARE, weights=weights, method="inverted_cdf")
                offset = (stored if stored < np.inf else max(planned, edge)) - planned
            self._anchors[wave, size] = rows, weights, offset
        return self._anchors[wave, size]

    def _threshold(self, judge: Judge, wave: int, size: int) -> float:
        """Spend the budget again, on the region that the wave's emulators were trained on."""
        if not judge.joint:
            return 1.0
        rows, weights, offset = self._anchor(wave, size)
        planned = judge.threshold(judge.scores(self.cloud, wave, rows), weights)
        # An offset found for other judgements is no reason to be stricter than both thresholds.
        return max(planned + offset, min(planned, self._stored[wave]))

    def standing(self, judges: Sequence[Judge]) -> list[int]:
        """Return the waves that have the last word on some output."""
        waves, covered = [], set[str]()
        for wave in reversed(range(len(judges))):
            if not set(judges[wave].names) <= covered:
                waves.append(wave)
            if self._stored[wave] < np.inf:
                covered |= set(judges[wave].names)
        return waves[::-1]

    def _veto(self, judge: Judge, wave: int) -> float:
        """Return the threshold of a wave that does not stand. It is never stricter than it was."""
        old, stored = self.judges[wave], self._stored[wave]
        if not (judge.joint and old.joint):
            return self._threshold(judge, wave, _VETO_POINTS)
        if judge.budget == old.budget and not judge.may_remove(old):
            return stored
        return max(self._threshold(judge, wave, _VETO_POINTS), stored)

    def _hopeless(self, judge: Judge, wave: int, rows: Ints) -> bool:
        """The budget is relative, so the joint rule needs this test to say that nothing matches."""
        for some in (rows[:: len(rows) // 200 + 1], rows):
            blame = self.cloud.map(judge.rule.blame, wave, some, judge.columns)
            if (blame.max(axis=1) <= HOPELESS).any():
                return False
        return True

    def judge(self, judges: Sequence[Judge]) -> tuple[Ints, list[float]]:
        """Return the rows of the points that are plausible now, and each wave's threshold.

        Loosening never removes a point, and tightening never brings one back.
        """
        cloud, thresholds, standing = self.cloud, list(self._stored), self.standing(judges)
        readmits = [old.may_remove(new) for old, new in zip(self.judges, judges, strict=True)]
        kept = np.array([*readmits, True])[cloud.level]
        for wave in standing:
            judge = judges[wave]
            removes = judge.may_remove(self.judges[wave])
            if not (removes or any(readmits[: wave + 1])):
                continue
            thresholds[wave] = self._threshold(judge, wave, _STANDING_POINTS)
            rows = np.flatnonzero(kept if removes else kept & (cloud.level <= wave))
            kept[rows] = judge.scores(cloud, wave, rows) <= thresholds[wave]
            if judge.joint and (removes or self._stored[wave] == -np.inf) and kept.any():
                kept &= not self._hopeless(judge, wave, np.flatnonzero(kept))
        for wave, judge in enumerate(judges):
            if readmits[wave] and wave not in standing:
                thresholds[wave], rows = self._veto(judge, wave), cloud.rows_at(wave)
                rows = rows[kept[rows]]
                kept[rows] = judge.scores(cloud, wave, rows) <= thresholds[wave]
        return np.flatnonzero(kept), thresholds
