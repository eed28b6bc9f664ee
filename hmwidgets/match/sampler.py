"""Uniform samples of a shrinking region, and its volume, by sequential Monte Carlo.

The volume is the product of the shares of points that survive each tightening. The points form
islands that are resampled apart, and the scatter between islands gives the error bar.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Mask
from hmwidgets.match.mixing import MIXED, mix
from hmwidgets.match.region import Cut, contains
from hmwidgets.match.volume import Volume
from hmwidgets.progress import progress

ISLANDS = 16
_T_QUANTILE = 2.131  # 97.5% of Student's t, with ISLANDS - 1 degrees of freedom
SURVIVING_SHARE = 0.2
"""No single tightening keeps less than this share of the points."""
_FEW_COPIES = 0.35  # below this share, the other points stay where they are
_MOST_STAGES = 400
_SHELL_NUMBERS = 110_000


@dataclass(frozen=True)
class Population:
    """Points uniform on a region, island after island.

    ``deviations`` holds how far each island's own estimate of the log volume is from the pooled
    one. ``memory`` is the points' correlation with their ancestors, scaled down where few were
    copies: 0 is perfectly mixed.
    """

    points: Floats
    log_volume: float
    deviations: Floats
    memory: float = 0.0

    @classmethod
    def of_cube(cls, size: int, d: int, rng: np.random.Generator) -> Population:
        """Return about ``size`` points of the whole cube."""
        return cls(rng.random((-(-size // ISLANDS) * ISLANDS, d)), 0.0, np.zeros(ISLANDS))

    @property
    def volume(self) -> Volume:
        value = float(np.exp(self.log_volume))
        if len(self.points) == 0:
            return Volume(0.0, 0.0, value)
        error = _T_QUANTILE * self.deviations.std(ddof=1) / np.sqrt(ISLANDS)
        error = max(error, 3 / len(self.points))
        return Volume(value, value * float(np.exp(-error)), min(1.0, value * float(np.exp(error))))

    def emptied(self) -> Population:
        """Return no points. The volume that remains is the most that these could have missed."""
        return replace(
            self, points=self.points[:0], log_volume=self.log_volume + np.log(3 / len(self.points))
        )


def population_size(d: int, cost: float) -> int:
    """Return how many points to carry: fewer where each is costly to move."""
    return int(np.clip(min(130_000 / d, 2e9 / cost), 2048, 16384))


def _rejection_pays(population: Population, cuts: Sequence[Cut]) -> bool:
    """Rejection is exact, so it is used beyond where moves are quicker, while it is cheap."""
    cost = len(population.points) * (min((cut.cost for cut in cuts), default=0) + 1e4)
    tries = np.clip(2e10 / cost, 12, 30 + 8 * population.points.shape[1])
    return bool(-population.log_volume < np.log(tries))


def _by_rejection(
    population: Population, cuts: Sequence[Cut], count: int, rng: np.random.Generator
) -> Floats:
    found, d = [population.points[:0]], population.points.shape[1]
    while (missing := count - sum(map(len, found))) > 0:
        tries = min(int(1.05 * missing * np.exp(-population.log_volume)) + 50, 4_000_000 // d)
        x = rng.random((tries, d))
        found.append(x[contains(cuts, x)])
    return np.concatenate(found)[:count]


def tighten(
    population: Population, keep: Mask, cuts: Sequence[Cut], size: int, rng: np.random.Generator
) -> Population:
    """Return about ``size`` points uniform inside ``cuts``, which the points ``keep`` pass."""
    per_island = -(-size // ISLANDS)
    shares = keep.reshape(ISLANDS, -1).mean(axis=1)
    population = replace(
        population,
        log_volume=population.log_volume + float(np.log(shares.mean())),
        deviations=population.deviations + shares / shares.mean() - 1,
    )
    if keep.all() and len(keep) == per_island * ISLANDS:
        return population
    if _rejection_pays(population, cuts):
        return replace(
            population,
            points=_by_rejection(population, cuts, per_island * ISLANDS, rng),
            memory=0.0,
        )
    rows, survivors = [], np.flatnonzero(keep)
    for island in range(ISLANDS):
        own = survivors[survivors * ISLANDS // len(keep) == island]
        rows.append(np.resize(rng.permutation(own if len(own) else survivors), per_island))
    # Where most points survive, few are copies, and they need less moving to differ.
    distinct = keep.sum() / max(size, len(keep))
    parents = np.concatenate(rows)
    points, repeated = population.points[parents], np.ones(len(parents), bool)
    repeated[np.unique(parents, return_index=True)[1]] = False
    fewest = 10 * points.shape[1] + 100  # to measure their mixing
    if repeated.mean() < _FEW_COPIES and len(points) > 4 * fewest:
        moving = repeated | (rng.random(len(points)) < (fewest - repeated.sum()) / len(points))
        guide = points[~np.isin(parents, parents[moving])]
        distinct = 1 - repeated.mean()
        points[moving], memory = mix(points[moving], cuts, rng, 0.5 * distinct, guide)
    else:
        points, memory = mix(points, cuts, rng, max(MIXED, 0.5 * distinct))
    copies = min(1.0, (1 - distinct) / (1 - SURVIVING_SHARE))
    return replace(population, points=points, memory=float(memory * copies))


class Shell(NamedTuple):
    """Points uniform on what one tightening removed, and its volume."""

    points: Floats
    volume: float

    @classmethod
    def of(cls, population: Population, removed: Mask) -> Shell:
        points = population.points[removed]
        step = len(points) * points.shape[1] // _SHELL_NUMBERS + 1
        return cls(points[::step], float(removed.mean() * np.exp(population.log_volume)))


class Descent(NamedTuple):
    """Where a descent ended. If not ``reached``, the points are the lowest that it found."""

    population: Population
    threshold: float
    reached: bool
    shells: list[Shell]


Threshold = Callable[[Population, Floats, float], float]
"""Given points, their scores and the level that the next stage would take: where to end."""


def descend(
    population: Population,
    older: Sequence[Cut],
    cut: Cut,
    size: int,
    rng: np.random.Generator,
    threshold: Threshold | None = None,
) -> Descent:
    """Tighten ``cut`` in stages, down to its own threshold or one chosen on the way."""
    stalled, spread, d = 0, np.inf, population.points.shape[1]
    shells = []
    with progress("Sampling the region", unit="stage") as bar:
        for _ in range(_MOST_STAGES):
            scores = cut.score(population.points)
            level = float(np.quantile(scores, SURVIVING_SHARE, method="higher"))
            if level == scores.max() and (scores < level).any():
                level = float(scores[scores < level].max())
            final = threshold(population, scores, level) if threshold else cut.threshold
            if final < level:
                # Near a smooth minimum the scores have about d times their spread left to fall.
                lowest = float(scores.min())
                spread, earlier = (level - lowest if lowest < np.inf else 0.0), spread
                hopeless = spread <= earlier and lowest - final > 2 * (d + 10) * spread
                stalled = stalled + 1 if hopeless else 0
                if stalled >= (4 if spread else 30):
                    break
            level = max(level, final)
            cuts = [*older, replace(cut, threshold=level)]
            if stalled and (scores == level).all():
                # On a plateau all that can be done is to look elsewhere on it.
                population = replace(population, points=mix(population.points, cuts, rng)[0])
                continue
            shells.append(Shell.of(population, scores > level))
            on_the_way = min(size, max(1024, int(7e8 / (cut.cost + 1e5))))
            count = size if level == final else on_the_way
            population = tighten(population, scores <= level, cuts, count, rng)
            bar.update()
            if level == final:
                return Descent(population, final, True, shells)
    return Descent(population, final, False, shells)


def draw(
    population: Population,
    cuts: Sequence[Cut],
    count: int,
    rng: np.random.Generator,
    *,
    reuse: bool,
) -> Floats:
    """Return ``count`` distinct uniform points. Unless ``reuse``, none is of the population."""
    known = np.unique(population.points, axis=0)
    found = known[: len(known) * reuse]
    if len(found) >= count:
        return rng.permutation(found)[:count]
    if _rejection_pays(population, cuts):
        return _by_rejection(population, cuts, count, rng)
    with progress("Drawing points", count, "point") as bar:
        for _ in range(20 + count // 1000):
            size = int(np.clip(1.05 * (count - len(found)), max(500, 20 * known.shape[1]), 50_000))
            start = np.resize(rng.permutation(len(population.points)), size)
            goal = 0.5 if size <= len(known) and not reuse else MIXED
            guide = np.delete(population.points, start, axis=0)
            moved = mix(population.points[start], cuts, rng, goal, guide)[0]
            moved = moved[(moved != population.points[start]).any(axis=1)]
            found = np.unique(np.concatenate([found, moved]), axis=0)
            bar.update(len(moved))
            if len(found) >= count:
                return rng.permutation(found)[:count]
    raise RuntimeError(f"The region is too thin to give {count} distinct points.")
