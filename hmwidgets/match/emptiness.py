"""Decide whether anything can match and, if not, say which targets conflict."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from hmwidgets.arrays import Floats
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.region import Cut, contains
from hmwidgets.match.rules import Rule

HOPELESS = 10.0
"""An output this many error scales outside its interval has 3 chances in 10,000 of matching."""
_SEARCHES = 3
_MOST_GENERATIONS = 400
_PATIENCE = 40


class _Lowest(NamedTuple):
    point: Floats
    value: float
    settled: bool


def _search(
    score: Callable[[Floats], Floats],
    start: Floats,
    cuts: Sequence[Cut],
    goal: float,
    rng: np.random.Generator,
) -> _Lowest:
    """Lower the score inside the cuts, until it is at the goal or has ``settled`` above it."""
    history: list[float] = []

    def inside(columns: Floats) -> Floats:
        x = np.ascontiguousarray(columns.T)
        return np.where(contains(cuts, x), score(x), np.inf)

    def settled() -> bool:
        return len(history) > _PATIENCE and (
            history[-_PATIENCE] - history[-1] <= 0.01 * (history[-1] - goal)
        )

    def finished(intermediate_result: Any) -> bool:
        history.append(intermediate_result.fun)
        return history[-1] <= goal or settled()

    found = differential_evolution(
        inside,
        [(0, 1)] * start.shape[1],
        strategy="currenttobest1bin",
        init=start[np.argsort(score(start))[: 40 + 2 * start.shape[1]]],
        maxiter=_MOST_GENERATIONS,
        recombination=0.9,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        callback=finished,
        rng=rng,
    )
    return _Lowest(found.x, float(found.fun), settled() or bool(found.success))


def nothing_can_match(
    rule: Rule, points: Floats, cuts: Sequence[Cut], rng: np.random.Generator
) -> bool:
    """Say whether separate searches from ``points`` all end on inputs that are hopeless."""

    def worst(x: Floats) -> Floats:
        return rule.emulators.in_blocks(x, lambda latent: rule.blame(latent).max(axis=1))

    if worst(points[::16]).min() <= HOPELESS:
        return False
    ends = (_search(worst, points[k::_SEARCHES], cuts, HOPELESS, rng) for k in range(_SEARCHES))
    return all(end.settled and end.value > HOPELESS for end in ends)


def conflicts(
    rule: Rule, points: Floats, cuts: Sequence[Cut], rng: np.random.Generator
) -> dict[int, float]:
    """Return the extra discrepancy sd that each output needs at the input that comes closest."""
    goals, emulators = rule.goals, rule.emulators
    allowed = goals.cutoff * goals.sd
    unit = np.where(allowed > 0, allowed, [0.01 * o.seen[2] for o in emulators.outputs])

    def worst(latent: Prediction) -> Floats:
        return (goals.miss(emulators.unwarp(latent).mean) / unit).max(axis=1)

    closest = _search(lambda x: emulators.in_blocks(x, worst), points, cuts, 1.0, rng).point
    miss = goals.miss(emulators.predict(closest[None]).mean)[0]
    extra = np.sqrt(np.maximum((miss / goals.cutoff) ** 2 - goals.sd**2, 0))
    return {int(j): float(extra[j]) for j in np.argsort(-miss / unit) if extra[j]}
