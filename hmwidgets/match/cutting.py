"""Make one wave's cut: choose its depth, honour the runs known to match, and describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.budget import Budget
from hmwidgets.match.region import Cut
from hmwidgets.match.rules import Joint, Rule, cut_by
from hmwidgets.match.sampler import Descent, Population, Shell, descend

HOPELESS = 10.0
"""An output this many error scales outside its interval has 3 chances in 10,000 of matching."""
_SEARCH_POINTS = 2048


class Evidence(NamedTuple):
    """Runs in the region that match, and held-out predictions of as many of them as possible."""

    x: Floats
    held_out: Prediction


@dataclass(frozen=True)
class Outcome:
    """The region after a cut. The dicts are keyed by the position of an output in the rule.

    ``blame`` is the share of what was removed that each output answers for. ``emulator_error`` is
    its emulator's typical sd in the region over the target's. ``conflicts``, for an empty region,
    is the extra discrepancy sd that each needs before anything matches.
    """

    population: Population
    threshold: float = np.inf
    shells: list[Shell] = field(default_factory=list)
    lost: float = 0.0
    matches_missed: int = 0
    blame: dict[int, float] = field(default_factory=dict)
    emulator_error: dict[int, float] = field(default_factory=dict)
    conflicts: dict[int, float] = field(default_factory=dict)


def _blame(rule: Rule, shells: list[Shell]) -> dict[int, float]:
    removed = np.zeros(len(rule.emulators.outputs))
    for points, volume in shells:
        some = points[:: len(points) // 500 + 1]
        worst = rule.emulators.in_blocks(some, lambda latent: rule.blame(latent).argmax(axis=1))
        removed += volume * np.bincount(worst, minlength=len(removed)) / max(len(some), 1)
    return {int(j): float(removed[j] / removed.sum()) for j in np.argsort(-removed) if removed[j]}


def _emulator_error(rule: Rule, points: Floats) -> dict[int, float]:
    sd = np.sqrt(np.median(rule.emulators.predict(points[:: len(points) // 500 + 1]).variance, 0))
    return {int(j): float(sd[j] / rule.goals.sd[j]) for j in np.flatnonzero(rule.goals.sd)}


def _conflicts(
    rule: Rule, start: Population, older: Sequence[Cut], rng: np.random.Generator
) -> dict[int, float]:
    """Find the input that comes closest to all targets at once, and what it would need to match."""
    goals, emulators = rule.goals, rule.emulators
    allowed = goals.cutoff * goals.sd
    unit = np.where(allowed > 0, allowed, [0.01 * o.seen[2] for o in emulators.outputs])

    def worst_miss(latent: Prediction) -> Floats:
        return (goals.miss(emulators.unwarp(latent).mean) / unit).max(axis=1)

    cut = Cut(lambda x: emulators.in_blocks(x, worst_miss), 1.0, emulators.cost)
    points = descend(start, older, cut, _SEARCH_POINTS, rng).population.points
    miss = goals.miss(emulators.predict(points[[cut.score(points).argmin()]]).mean)[0]
    extra = np.sqrt(np.maximum((miss / goals.cutoff) ** 2 - goals.sd**2, 0))
    return {int(j): float(extra[j]) for j in np.argsort(-miss / unit) if extra[j]}


def _nothing_can_match(
    rule: Joint, population: Population, cuts: Sequence[Cut], rng: np.random.Generator
) -> bool:
    """Search for an input that is not hopeless: the budget, being relative, always keeps some."""
    emulators = rule.emulators
    worst = Cut(
        lambda x: emulators.in_blocks(x, lambda latent: rule.blame(latent).max(axis=1)),
        HOPELESS,
        emulators.cost,
    )
    if worst.keeps(population.points[::16]).any() or worst.keeps(population.points).any():
        return False
    return not descend(population, cuts, worst, _SEARCH_POINTS, rng).reached


def _joint_descent(
    rule: Joint,
    before: Population,
    older: Sequence[Cut],
    evidence: Evidence,
    budget: Budget,
    size: int,
    rng: np.random.Generator,
) -> tuple[Descent, int]:
    """Cut by budget, but never so deep as to lose a known match. Count those that it would have."""
    cut = cut_by(rule, np.inf)
    held_out = rule.scores(evidence.held_out)
    # Among hundreds of matches, the budget itself allows for the odd one that is missed.
    allowed = int(len(held_out) * budget.budget / 10)
    must_keep = np.concatenate(
        [np.sort(held_out)[: len(held_out) - allowed], cut.score(evidence.x)]
    )
    # A match found at the very edge means that others lie beyond it.
    budget.floor = float(must_keep.max(initial=-np.inf)) + 1.0
    descent = descend(before, older, cut, size, rng, budget)
    cuts = [*older, replace(cut, threshold=descent.threshold)]
    if len(evidence.x) == 0 and _nothing_can_match(rule, descent.population, cuts, rng):
        descent = descent._replace(threshold=-np.inf, reached=False)
    return descent, int((held_out > budget.wanted).sum())


def make_cut(
    rule: Rule,
    before: Population,
    older: Sequence[Cut],
    evidence: Evidence,
    plan: Budget,
    size: int,
    rng: np.random.Generator,
) -> Outcome:
    """Cut the region that ``before`` samples. Only the joint rule follows the ``plan``."""
    if len(before.points) == 0:
        return Outcome(before)
    missed = 0
    if isinstance(rule, Joint):
        descent, missed = _joint_descent(rule, before, older, evidence, plan, size, rng)
    else:
        descent = descend(before, older, cut_by(rule, 1.0), size, rng)
    population, shells = descent.population, descent.shells
    if descent.reached:
        errors = _emulator_error(rule, population.points)
        blame = _blame(rule, shells)
        return Outcome(population, descent.threshold, shells, plan.lost, missed, blame, errors)
    shells = [*shells, Shell.of(population, np.ones(len(population.points), bool))]
    conflicts = _conflicts(rule, before, older, rng)
    return Outcome(
        population.emptied(),
        descent.threshold,
        shells,
        blame=_blame(rule, shells),
        conflicts=conflicts,
    )
