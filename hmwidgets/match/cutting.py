"""Make one wave's cut: choose its depth, honour the runs known to match, and describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.emulate.derived import scatter_of
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.budget import Budget
from hmwidgets.match.emptiness import conflicts, nothing_can_match
from hmwidgets.match.region import Cut
from hmwidgets.match.rules import Joint, Rule, cut_by
from hmwidgets.match.sampler import Descent, Population, Shell, descend


class Evidence(NamedTuple):
    """Runs in the region that match, and held-out predictions of as many of them as possible."""

    x: Floats
    held_out: Prediction


@dataclass(frozen=True)
class Outcome:
    """The region after a cut. The dicts are keyed by the position of an output in the rule.

    ``blame`` is the share of what was removed that each output answers for. ``emulator_error`` is
    its emulator's typical sd in the region over the other errors. ``conflicts``, for an empty
    region, is the extra discrepancy sd that each needs before anything matches.
    """

    population: Population
    threshold: float = np.inf
    shells: list[Shell] = field(default_factory=list)
    lost: float = 0.0
    matches_missed: int = 0
    blame: dict[int, float] = field(default_factory=dict)
    emulator_error: dict[int, float] = field(default_factory=dict)
    conflicts: dict[int, float] = field(default_factory=dict)
    held_back: bool = False


def _blame(rule: Rule, shells: list[Shell]) -> dict[int, float]:
    removed = np.zeros(len(rule.emulators.outputs))
    for points, volume in shells:
        some = points[:: len(points) // 500 + 1]
        worst = rule.emulators.in_blocks(some, lambda latent: rule.blame(latent).argmax(axis=1))
        removed += volume * np.bincount(worst, minlength=len(removed)) / max(len(some), 1)
    return {int(j): float(removed[j] / removed.sum()) for j in np.argsort(-removed) if removed[j]}


def _emulator_error(rule: Rule, points: Floats) -> dict[int, float]:
    some, emulators = points[:: len(points) // 500 + 1], rule.emulators
    (mean, variance), scatter = emulators.predict(some), scatter_of(emulators, some)
    allowed = rule.goals.sd**2 + np.median(scatter, axis=0)
    # A target with no error leaves the output's own spread over the region to compare with.
    allowed = np.where(allowed > 0, allowed, np.maximum(mean.var(axis=0) / 9, 1e-150))
    ratios = np.sqrt(np.median(np.maximum(variance - scatter, 0), axis=0) / allowed)
    return dict(enumerate(ratios.tolist()))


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
    # The budget is relative, so it always keeps something.
    if len(evidence.x) == 0 and nothing_can_match(rule, descent.population.points, older, rng):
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
        return Outcome(
            population,
            descent.threshold,
            shells,
            plan.lost,
            missed,
            blame,
            errors,
            held_back=plan.held_back,
        )
    shells = [*shells, Shell.of(population, np.ones(len(population.points), bool))]
    return Outcome(
        population.emptied(),
        descent.threshold,
        shells,
        blame=_blame(rule, shells),
        conflicts=conflicts(rule, before.points, older, rng),
    )
