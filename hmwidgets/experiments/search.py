"""Look for the best set of experiments: stepwise, by swaps, or among all (6.2.4, 6.6.2)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import comb
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Mask
from hmwidgets.errors import InputError
from hmwidgets.experiments.costs import MONEY
from hmwidgets.experiments.criteria import Criterion
from hmwidgets.experiments.forecast import Forecast
from hmwidgets.experiments.setting import Design

SEARCHES = ("auto", "forward", "stepwise", "swaps", "exhaustive")
MOST_CHOSEN = 100
MOST_SETS = 200_000
_SETS_TRIED_UNASKED = 300
_OVERSHOOT = 2
_SHORTLIST = 10
_MOST_REGROUPED = 12
# A smaller share of the utility is far inside its error: not worth paying, or searching, for.
_GAIN = 1e-5


def joined(design: Design, *more: int) -> Design:
    """Return the design with more experiments."""
    return tuple(sorted((*design, *more)))


def without(design: Design, candidate: int) -> Design:
    """Return the design with one experiment less."""
    place = design.index(candidate)
    return design[:place] + design[place + 1 :]


@dataclass(frozen=True)
class Goal:
    """Exactly ``most`` experiments if ``exactly``, else up to that many, within the ``budget``.

    With ``reach``, the cheapest set of that utility is wanted. With ``certainty``, an uncertain
    cost must be within budget with that probability, and not merely on average.
    """

    most: int
    exactly: bool = False
    budget: Mapping[str, float] = field(default_factory=dict)
    certainty: float | None = None
    reach: float | None = None
    repeat: bool = False

    def affords(self, forecast: Forecast, base: Design, additions: Sequence[int]) -> Mask:
        """Say whether ``base`` with each addition is within every budget."""
        within = np.ones(len(additions), bool)
        for kind, limit in self.budget.items():
            within &= forecast.cost_of(kind, base, additions, self.certainty) <= limit * (1 + 1e-12)
        return within


def budgets(budget: float | Mapping[str, float] | None) -> Mapping[str, float]:
    """Return the limit on each kind of cost. One number limits money."""
    return budget if isinstance(budget, Mapping) else {} if budget is None else {MONEY: budget}


class Option(NamedTuple):
    """A set of new experiments, with its utility and its mean cost in money."""

    design: Design
    utility: float
    cost: float


_Move = Callable[[Option, int], Iterator[Option]]


@dataclass
class Search:
    """Chooses from ``pool`` what to add to the experiments ``given``."""

    forecast: Forecast
    criterion: Criterion
    goal: Goal
    pool: Sequence[int]
    given: Design = ()
    on_step: Callable[[], object] = lambda: None
    _known: dict[Design, Option | None] = field(default_factory=dict)
    _shortlists: dict[Design, list[int]] = field(default_factory=dict)

    def options(self, design: Design, among: Sequence[int]) -> list[Option]:
        """Return the design with each of these candidates that may be added and can be paid for."""
        base = joined(self.given, *design)
        larger = {c: joined(design, c) for c in among if self.goal.repeat or c not in base}
        new = [c for c in larger if larger[c] not in self._known]
        self._known.update({larger[c]: None for c in new})
        if new := list(compress(new, self.goal.affords(self.forecast, base, new))):
            utility = self.forecast.utility(self.criterion, base, new)
            for c, u, cost in zip(
                new, utility, self.forecast.cost_of(MONEY, base, new), strict=True
            ):
                self._known[larger[c]] = Option(larger[c], float(u), float(cost))
            self.on_step()
        return [option for key in larger.values() if (option := self._known[key])]

    def _shortlist(self, design: Design) -> list[int]:
        """Return the candidates that few others beat, at a rough look, for no more cost."""
        base = joined(self.given, *design)
        pool = [c for c in self.pool if self.goal.repeat or c not in base]
        pool = list(compress(pool, self.goal.affords(self.forecast, base, pool)))
        if not base or len(pool) <= 2 * _SHORTLIST:
            return pool
        rough = self.forecast.rough_utility(self.criterion, base, pool)
        cost = self.forecast.cost_of(MONEY, base, pool) * self._counts_cost
        beaten = ((rough > rough[:, None]) & (cost <= cost[:, None])).sum(axis=1)
        return list(compress(pool, beaten < _SHORTLIST))

    def promising(self, design: Design, barred: int = -1) -> list[Option]:
        """Return the design with each candidate that could be the best to add."""
        if design not in self._shortlists:
            self._shortlists[design] = self._shortlist(design)
        return self.options(design, [c for c in self._shortlists[design] if c != barred])

    def option(self, design: Design) -> Option:
        """Return a design that is known to be affordable, with its figures."""
        if design:
            return self.options(design[:-1], design[-1:])[0]
        if not self.given:
            return Option((), 0.0, 0.0)
        rest, last = self.given[:-1], [self.given[-1]]
        utility = self.forecast.utility(self.criterion, rest, last)
        return Option((), utility.item(), self.forecast.cost_of(MONEY, rest, last).item())

    def reaches(self, option: Option) -> bool:
        """Say whether an option has the utility that was asked for."""
        return self.goal.reach is not None and option.utility >= self.goal.reach

    def merit(self, option: Option) -> tuple[float, ...]:
        """Return what orders the options: the larger the better."""
        if self.reaches(option):
            return 1, -round(option.cost, 9), option.utility
        short = self.goal.exactly and len(option.design) != self.goal.most
        return -short, float(f"{option.utility:.9g}"), -option.cost

    def _beats(self, option: Option, other: Option) -> bool:
        if self.merit(option) <= self.merit(other):
            return False
        gain = option.utility - other.utility
        return self.reaches(option) or option.cost < other.cost or gain > _GAIN * abs(other.utility)

    def _grown(self, start: Option, size: int, thrifty: bool, barred: int = -1) -> Iterator[Option]:
        """Yield the best design of each size, adding by gain or, if thrifty, by gain per cost."""
        current = start
        while len(current.design) < size and (options := self.promising(current.design, barred)):
            best = max(options, key=self.merit)
            if current.design and not self.goal.exactly and not self._beats(best, current):
                return
            yield best
            gains = np.array([option.utility - current.utility for option in options])
            if thrifty:
                gains /= np.maximum([option.cost - current.cost for option in options], 1e-100)
            current = options[np.argmax(gains)]
            if self.reaches(current):
                return

    def _smaller(self, option: Option) -> list[Option]:
        return [self.option(without(option.design, c)) for c in sorted(set(option.design))]

    @property
    def _counts_cost(self) -> bool:
        return bool(self.goal.budget) or self.goal.reach is not None

    def forward(self) -> Option:
        """Add the best experiment, one at a time."""
        start, styles = self.option(()), (False, True) if self._counts_cost else (False,)
        found = [o for thrifty in styles for o in self._grown(start, self.goal.most, thrifty)]
        return max(found, key=self.merit)

    def stepwise(self) -> Option:
        """Go up past the number wanted and down again; or up and down while that is a gain."""
        best = self.forward()
        if not self.goal.exactly:
            return self._climb(best, [self._resized])
        *_, current = best, *self._grown(best, self.goal.most + _OVERSHOOT, False)
        while len(current.design) > self.goal.most:
            current = max(self._smaller(current), key=lambda option: option.utility)
        return max(best, current, key=self.merit)

    def _resized(self, option: Option, dropped: int) -> Iterator[Option]:
        if len(option.design) < self.goal.most:
            yield from self.promising(option.design)
        if len(option.design) > 1 and not self.goal.exactly:
            yield self.option(without(option.design, dropped))

    def _swapped(self, option: Option, dropped: int) -> Iterator[Option]:
        yield from self.promising(without(option.design, dropped))

    def _regrouped(self, option: Option, dropped: int) -> Iterator[Option]:
        """Let one dear experiment give way to several cheap ones, or two give way to one."""
        smaller = self.option(without(option.design, dropped))
        size = min(self.goal.most, len(option.design) + _OVERSHOOT)
        yield from self._grown(smaller, size, True, barred=dropped)
        if smaller.design:
            least = max(self._smaller(smaller), key=lambda option: option.utility)
            yield from self.promising(least.design)

    def _climb(self, current: Option, moves: Sequence[_Move]) -> Option:
        """Try each move on each experiment, and go back to the first move after any gain."""
        turn = 0
        while turn < len(moves):
            before = current
            for dropped in dict.fromkeys(before.design):
                if dropped in current.design:
                    best = max([current, *moves[turn](current, dropped)], key=self.merit)
                    current = best if self._beats(best, current) else current
            turn = turn + 1 if current == before else 0
        return current

    def swaps(self) -> Option:
        """Go on from the stepwise choice until no exchange of experiments is a gain."""
        best, moves = self.stepwise(), [self._resized, self._swapped]
        regroups = self._counts_cost and len(best.design) <= _MOST_REGROUPED
        return self._climb(best, [*moves, self._regrouped] if regroups else moves)

    def _sets(self) -> int:
        sizes = [self.goal.most] if self.goal.exactly else range(1, self.goal.most + 1)
        return sum(comb(len(self.pool) + (k - 1) * self.goal.repeat, k) for k in sizes)

    def _all(self, design: Design) -> Iterator[Option]:
        later = [c for c in self.pool if not design or c >= design[-1]]
        if self.goal.exactly and len(design) < self.goal.most - 1:
            free = [c for c in later if self.goal.repeat or c not in design + self.given]
            spare = 0 if self.goal.repeat else self.goal.most - len(design) - 1
            for c in free[: max(0, len(free) - spare)]:
                yield from self._all(joined(design, c))
            return
        for option in self.options(design, later):
            yield option
            if len(option.design) < self.goal.most and not self.reaches(option):
                yield from self._all(option.design)

    def exhaustive(self) -> Option:
        """Try every set."""
        if self._sets() > MOST_SETS:
            raise InputError(
                f"An exhaustive search would try over {MOST_SETS:,} sets. "
                "Give a smaller n or fewer candidates, or search by swaps."
            )
        return max(self._all(()), key=self.merit)

    def resolved(self, name: str) -> str:
        """Return the search that "auto" stands for here, or else the one named."""
        small = self._sets() <= _SETS_TRIED_UNASKED or self.goal.most == 1
        return name if name != "auto" else "exhaustive" if small else "swaps"

    def in_order(self, design: Design) -> list[tuple[int, Option]]:
        """Return the design's experiments, each the best one to add to those before it."""
        steps: list[tuple[int, Option]] = []
        current: Design = ()
        while design:
            left = sorted(set(design))
            options = self.options(current, left)
            c, option = max(zip(left, options, strict=True), key=lambda pair: pair[1].utility)
            steps.append((c, option))
            current, design = option.design, without(design, c)
        return steps
