"""Choose a set of experiments, and say what it is worth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.errors import InputError, listed, require_choice, require_count
from hmwidgets.experiments import Cost, Criterion, Resolution, SpaceCutOut
from hmwidgets.experiments.costs import MONEY
from hmwidgets.experiments.exact import PAIRS_IN_RESULT
from hmwidgets.experiments.forecast import is_tie
from hmwidgets.experiments.search import (
    MOST_CHOSEN,
    SEARCHES,
    Goal,
    Search,
    budgets,
    joined,
    without,
)
from hmwidgets.experiments.setting import Design, require_number
from hmwidgets.progress import progress
lazy from hmwidgets.study.experiments import Experiments

_THIN_SHARE = 0.25
_FEW_SURVIVORS = 5
_RIVALS = 5


class BelowEveryCost(InputError):
    """The budget pays for no candidate."""


def thin_notes(
    experiments: Experiments, criterion: Criterion, base: Design, pool: Sequence[int]
) -> list[str]:
    """Return a caution if observations often leave too few points for a determinant."""
    resolved = [part.names for part in criterion.walk() if isinstance(part, Resolution)]
    if not resolved:
        return []
    names, size = max(resolved, key=len), experiments.candidates.size
    left = size * (1 - experiments.forecast.distribution(SpaceCutOut(), base, pool))
    thin = np.flatnonzero((left < len(names) + 0.5).mean(axis=1) > _THIN_SHARE).tolist()
    if len(thin) == 0:
        return []
    return [
        f"With {listed(experiments.names[pool[k]] for k in thin)}, over {_THIN_SHARE:.0%} of "
        f"observations leave too few of the {size:,} points for the determinant of the variance "
        f"of {listed(names)}, so the utility is unreliable. Use more points."
    ]


class Choice:
    """A set of experiments. Printed, it says in words what it is worth.

    ``chosen`` lists them, each the best to add to those before it. ``steps`` has the utility and
    cost so far after each. ``repeats`` says how many repeats of each to make.
    """

    def __init__(self, experiments: Experiments, search: Search, method: str, design: Design):
        self._experiments, self._search, self._design = experiments, search, design
        self.criterion, self.search = search.criterion, method
        order, options = zip(*search.in_order(design), strict=True)
        names, forecast, self._last = experiments.names, search.forecast, order[-1]
        self._rest = joined(search.given, *without(design, self._last))
        self.given = [names[c] for c in search.given]
        self.chosen = [names[c] for c in dict.fromkeys(order)]
        self.times = dict(Counter(names[c] for c in order))
        self.repeats = {
            names[c]: int(k * forecast.errors.repeats[c]) for c, k in Counter(order).items()
        }
        self.cost, self.utility = options[-1].cost, options[-1].utility
        if forecast.has_closed_form and self._rest and experiments.candidates.size > 2000:
            final = forecast.utility(self.criterion, self._rest, [self._last], PAIRS_IN_RESULT)
            self.utility = final.item()
        self.steps = pd.DataFrame(
            {
                "utility": [option.utility for option in options[:-1]] + [self.utility],
                "cost": [option.cost for option in options],
            },
            pd.Index([names[c] for c in order], name="experiment"),
        )

    @cached_property
    def standard_error(self) -> float:
        """The error in the utility that comes from the sample of points and from any draws."""
        _, deviations = self._search.forecast.estimate(self.criterion, self._rest, [self._last])
        return float(np.linalg.norm(deviations))

    def distribution(self, criterion: Criterion | None = None) -> pd.Series:
        """Return the utility, or a criterion such as ``Cost()``, at each drawn observation."""
        criterion = self._experiments.checked(criterion or self.criterion)
        return pd.Series(self._search.forecast.distribution(criterion, self._rest, [self._last])[0])

    def alternatives(self) -> pd.DataFrame:
        """Return the best replacement for each experiment, what it loses, and all that tie."""
        search, names, rows = self._search, self._experiments.names, {}
        for c in self._experiments.candidates.positions(self.chosen):
            rest = without(self._design, c)
            options = search.promising(rest, barred=c)
            best = sorted(options, key=lambda option: -option.utility)[:_RIVALS]
            if rivals := [(Counter(o.design) - Counter(rest)).popitem()[0] for o in best]:
                base = joined(search.given, *rest)
                utility, errors = search.forecast.estimate(self.criterion, base, [c, *rivals])
                loss = utility[0] - utility
                tied = [r for k, r in enumerate(rivals, 1) if is_tie(loss[k], errors[0], errors[k])]
                rows[names[c]] = names[rivals[0]], loss[1], [names[r] for r in tied]
        table = pd.DataFrame.from_dict(rows, "index", columns=["replacement", "loss", "tied"])
        return table.rename_axis("experiment")

    @cached_property
    def notes(self) -> list[str]:
        """Cautions about this choice."""
        notes = thin_notes(self._experiments, self.criterion, self._rest, [self._last])
        size = self._experiments.candidates.size
        kept = 1 - self._search.forecast.utility(SpaceCutOut(), self._rest, [self._last]).item()
        if size * kept < _FEW_SURVIVORS:
            notes.append(
                f"About {size * kept:.1f} of the {size:,} points would survive, so the last "
                "experiments are hard to tell apart. Use more points, or choose fewer."
            )
        limit = self._search.goal.budget.get(MONEY, np.inf)
        if over := (self.distribution(Cost()) > limit * (1 + 1e-12)).mean():
            notes.append(f"The chance of going over the budget of {limit:g} is {over:.0%}.")
        return notes

    def summary(self) -> list[str]:
        """Return the choice and its cautions in sentences."""
        each = [f"{n} ({k} repeats)" if k > 1 else str(n) for n, k in self.repeats.items()]
        beside = f", beside {', '.join(map(str, self.given))}" if self.given else ""
        return [
            f"Choose {', '.join(each)}{beside}.",
            f"Criterion: {self.criterion}. Expected utility {self.utility:.4g} ± "
            f"{self.standard_error:.2g}, for a cost of {self.cost:g} ({self.search} search).",
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join(self.summary())


def _goal(experiments: Experiments, n: Any, criterion: Criterion, base: Design, goal: Goal) -> Goal:
    """Check a goal, and give it its number of experiments."""
    for kind, limit in goal.budget.items():
        require_choice("The kind of cost in the budget", kind, experiments.forecast.costs)
        require_number("The budget", limit)
    if goal.reach is not None:
        require_number("The utility to reach", goal.reach)
    if goal.certainty is not None:
        require_number("certainty", goal.certainty, above=0)
        if goal.certainty >= 1:
            raise InputError(f"certainty is {goal.certainty:g}; it is a probability below 1.")
    free = len(experiments.names) - len(set(base))
    most = MOST_CHOSEN if goal.repeat else min(MOST_CHOSEN, free)
    if most == 0:
        raise InputError("Every candidate is already given, so there is nothing to choose.")
    limited = bool(goal.budget) or goal.reach is not None
    if n is None and (limited or any(isinstance(part, Cost) for part in criterion.walk())):
        return replace(goal, most=most)
    n = 1 if n is None else n
    require_count(f"With {free} candidates, the number of experiments", n, 1, most)
    return replace(goal, most=n, exactly=not limited)


def _refuse_budget(experiments: Experiments, goal: Goal, base: Design) -> InputError:
    pool = [c for c in range(len(experiments.names)) if goal.repeat or c not in base]
    for kind, limit in goal.budget.items():
        costs = experiments.forecast.cost_of(kind, base, pool, goal.certainty)
        if costs.min() > limit:
            return BelowEveryCost(
                f"The budget of {limit:g} is below every {kind}: the cheapest candidate, "
                f"{experiments.names[pool[costs.argmin()]]!r}, needs {costs.min():g}. Raise it."
            )
    return BelowEveryCost("No candidate is within all of the budgets at once. Raise one of them.")


def _pools(experiments: Experiments, base: Design, shared_control: bool) -> list[list[int]]:
    """Return the groups of candidates that may be chosen together."""
    control = experiments.candidates.control
    if not shared_control:
        return [list(range(len(experiments.names)))]
    if control is None:
        raise InputError("shared_control needs outputs given as {setting: table}.")
    settings = np.unique(control[list(base)] if base else control)
    return [np.flatnonzero(control == setting).tolist() for setting in settings]


def choose(
    experiments: Experiments,
    n: int | None,
    criterion: Criterion,
    *,
    given: Any = (),
    budget: float | Mapping[str, float] | None = None,
    certainty: float | None = None,
    reach: float | None = None,
    repeat: bool = False,
    search: str = "auto",
    shared_control: bool = False,
) -> Choice:
    """Search for the best set. The options are those of ``choose_experiments``."""
    require_choice("The search", search, SEARCHES)
    base = experiments.candidates.design(given)
    limits = budgets(budget)
    goal = _goal(experiments, n, criterion, base, Goal(0, False, limits, certainty, reach, repeat))
    found = []
    with progress("Comparing sets of experiments", unit="step") as bar:
        for pool in _pools(experiments, base, shared_control):
            searcher = Search(experiments.forecast, criterion, goal, pool, base, bar.update)
            if goal.exactly and not repeat and len(set(pool) - set(base)) < goal.most:
                raise InputError(f"A setting of the control has fewer than {n} candidates left.")
            if searcher.options((), pool):
                method = searcher.resolved(search)
                found.append((searcher, method, getattr(searcher, method)()))
    if not found:
        raise _refuse_budget(experiments, goal, base)
    searcher, method, best = max(found, key=lambda one: one[0].merit(one[2]))
    if reach is not None and not searcher.reaches(best):
        raise InputError(
            f"No set was found that reaches a utility of {reach:g}; the best has "
            f"{best.utility:.4g}. Ask for less, or allow more experiments or a larger budget."
        )
    return Choice(experiments, searcher, method, best.design)
