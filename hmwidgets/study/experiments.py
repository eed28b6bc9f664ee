"""Which experiment to pay for next: rankings, choices and what they rest on."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.errors import InputError, require_choice
from hmwidgets.experiments import Cost, Criterion, PerCost, Resolution, SpaceCutOut
from hmwidgets.experiments.costs import MONEY
from hmwidgets.experiments.criteria import require_criterion
from hmwidgets.experiments.exact import PAIRS_IN_RESULT
from hmwidgets.experiments.forecast import ranks
from hmwidgets.experiments.measures import Measure
from hmwidgets.experiments.setting import Design
from hmwidgets.problem.table import Source
from hmwidgets.progress import progress
from hmwidgets.study.experiment_assumptions import Assumptions, read_details
from hmwidgets.study.experiment_candidates import Candidates, as_list
from hmwidgets.study.experiment_choice import Choice, choose, thin_notes
lazy from hmwidgets.study.experiment_robustness import Robustness, best_control

_READING = ("points", "inputs", "candidates", "emulator_sd")
CHOOSING = ("budget", "certainty", "reach", "repeat", "search", "shared_control")


def taken(options: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Remove the named options, and return those that were there."""
    return {name: options.pop(name) for name in names if name in options}


class Experiments:
    """Candidate experiments, with their errors and costs.

    ``outputs`` has a row per plausible input and a column per candidate; see ``Candidates.read``.
    ``details`` is a table with a row per candidate. Other options are the fields of
    ``Assumptions``, and:

    points, inputs
        The inputs of each row, and their ranges and scales. With ``inputs`` alone, the points are
        columns of ``outputs``.
    candidates
        The columns that can be observed. The others can still be named in a criterion.
    emulator_sd
        A table like ``outputs``, if emulators will also judge the observation (7.3.2).

    In every method, ``criterion`` defaults to the space cut out, and ``given`` names experiments
    that are already decided on. Utilities and costs include them.
    """

    def __init__(
        self, outputs: Any, sd: Any = None, *, details: Source | None = None, **options: Any
    ) -> None:
        options |= {} if sd is None else {"sd": sd}
        options = options if details is None else read_details(details, options)
        if not isinstance(outputs, Candidates):
            outputs = Candidates.read(outputs, **taken(options, _READING))
        self.candidates: Candidates = outputs
        self._options, self.assumptions = options, Assumptions.of(options)
        self.forecast = self.assumptions.forecast(self.candidates)
        self.groups = [str(g) for g in self.candidates.each("groups", self.assumptions.groups, "")]

    def __repr__(self) -> str:
        count, size = len(self.names), self.candidates.size
        return f"{count:,} candidate experiments at {size:,} points, from {self.candidates.origin}"

    @property
    def names(self) -> list[Any]:
        return self.candidates.names

    def changed(self, **assumptions: Any) -> Experiments:
        """Return the same candidates under other assumptions."""
        return Experiments(self.candidates, **self._options | assumptions)

    def scaled(self, sd: Any = 1.0, cost: Any = 1.0, **assumptions: Any) -> Experiments:
        """Return them with errors and costs multiplied, by one factor or by one for each."""
        errors, money = self.forecast.errors, self.forecast.costs[MONEY]
        setups = dict(zip(self.assumptions.setups, money.setups * cost, strict=True))
        scaled = {"sd": errors.sd * sd, "repeat_sd": errors.repeat_sd * sd, "setups": setups}
        scaled |= {"cost": money.each * cost, "cost_sd": money.sd * cost}
        return self.changed(**scaled | assumptions)

    def checked(self, criterion: Criterion | None) -> Criterion:
        """Return the criterion or the default, unless it does not fit these candidates."""
        criterion = SpaceCutOut() if criterion is None else criterion
        require_criterion(criterion)
        for part in reversed(list(criterion.walk())):
            if isinstance(part, Measure):
                part.check(self.candidates.samples[0])
            elif isinstance(part, Cost):
                require_choice("The kind of cost", part.kind, self.forecast.costs)
            elif isinstance(part, PerCost):
                costs = self.forecast.costs[part.kind]
                if (free := costs.each + costs.setups.sum(axis=0) == 0).any():
                    raise InputError(
                        f"The candidate {self.names[free.argmax()]!r} has a {part.kind} of 0, so "
                        f"it has no utility per {part.kind}. Give it one, or subtract Cost instead."
                    )
        return criterion

    def _pool(self, given: Any, among: Any = None) -> tuple[Design, list[int]]:
        """Return the design that is given, and the candidates to try with it."""
        base = self.candidates.design(given)
        rest = [c for c in range(len(self.names)) if c not in base]
        pool = rest if among is None else self.candidates.positions(among)
        if not pool:
            raise InputError("No candidate is left to compare. Give fewer as given, or more.")
        return base, pool

    def _index(self, positions: Sequence[int]) -> pd.Index:
        return pd.Index([self.names[c] for c in positions], name="experiment")

    def rank(
        self, criterion: Criterion | None = None, *, given: Any = (), among: Any = None
    ) -> pd.DataFrame:
        """Return each candidate's utility, standard error, rank and cost, best first.

        Candidates too close to tell apart share a rank. ``attrs["notes"]`` lists any cautions.
        """
        criterion, (base, pool) = self.checked(criterion), self._pool(given, among)
        utility, deviations = self.forecast.estimate(criterion, base, pool)
        columns = {
            "utility": utility,
            "standard_error": np.sqrt(np.vecdot(deviations, deviations), dtype=float),
            "rank": ranks(utility, deviations),
            "cost": self.forecast.cost_of(MONEY, base, pool),
        }
        table = pd.DataFrame(columns, self._index(pool)).iloc[np.argsort(-utility, kind="stable")]
        table.attrs["notes"] = thin_notes(self, criterion, base, pool)
        return table

    def choose(
        self, n: int | None = None, criterion: Criterion | None = None, **goal: Any
    ) -> Choice:
        """Return the best set of n experiments. See ``choose_experiments`` for the options."""
        return choose(self, n, self.checked(criterion), **goal)

    def utility(self, names: Any, criterion: Criterion | None = None) -> float:
        """Return the expected utility of these experiments, or of {name: how many times}."""
        criterion, design = self.checked(criterion), self.candidates.design(names)
        if not design:
            return 0.0
        return self.forecast.utility(criterion, design[:-1], design[-1:], PAIRS_IN_RESULT).item()

    def distribution(
        self, criterion: Criterion | None = None, *, given: Any = (), among: Any = None
    ) -> pd.DataFrame:
        """Return the utility of each candidate (columns) at each drawn observation (rows)."""
        base, pool = self._pool(given, among)
        values = self.forecast.distribution(self.checked(criterion), base, pool)
        return pd.DataFrame(values.T, columns=self._index(pool))

    def pairs(self, criterion: Criterion | None = None, *, among: Any = None) -> pd.DataFrame:
        """Return the utility of each pair, with that of each single experiment on the diagonal."""
        criterion, (_, pool) = self.checked(criterion), self._pool((), among)
        matrix = np.diag(self.forecast.utility(criterion, (), pool))
        with progress("Comparing pairs", len(pool) - 1, "experiment") as bar:
            for k in range(1, len(pool)):
                row = self.forecast.utility(criterion, (pool[k],), pool[:k])
                matrix[k, :k] = matrix[:k, k] = row
                bar.update()
        return pd.DataFrame(matrix, self._index(pool), self._index(pool))

    def resolution(self, names: Any = None, *, given: Any = (), among: Any = None) -> pd.DataFrame:
        """Return the share of the variance of each input, or named column, that each resolves."""
        names = self.candidates.inputs if names is None else as_list(names)
        if not names:
            raise InputError("There are no inputs to resolve. Give points=, or name some outputs.")
        (base, pool), sample = self._pool(given, among), self.candidates.samples[0]
        columns = {
            name: self.forecast.utility(self.checked(Resolution([name])), base, pool)
            if np.ptp(sample.column(str(name)))
            else np.nan
            for name in names
        }
        return pd.DataFrame(columns, self._index(pool))

    def by_repeats(
        self, repeats: Sequence[int], criterion: Criterion | None = None, *, among: Any = None
    ) -> pd.DataFrame:
        """Return each candidate's utility (rows) for each number of repeats (columns)."""
        criterion, (_, pool) = self.checked(criterion), self._pool((), among)
        columns = {
            k: self.changed(repeats=k).forecast.utility(criterion, (), pool) for k in repeats
        }
        return pd.DataFrame(columns, self._index(pool)).rename_axis(columns="repeats")

    def by_error(
        self, factors: Sequence[float], criterion: Criterion | None = None, *, given: Any = ()
    ) -> pd.DataFrame:
        """Return each candidate's utility (rows) with all errors times each factor (columns)."""
        criterion, (base, pool) = self.checked(criterion), self._pool(given)
        columns = {k: self.scaled(sd=k).forecast.utility(criterion, base, pool) for k in factors}
        return pd.DataFrame(columns, self._index(pool)).rename_axis(columns="factor")

    def by_control(self, criterion: Criterion | None = None, *, given: Any = ()) -> pd.DataFrame:
        """Return each experiment's utility (rows) at each setting of the control (columns)."""
        if self.candidates.control is None:
            raise InputError("There is no control variable. Give the outputs as {setting: table}.")
        base, everything = self.candidates.design(given), range(len(self.names))
        long = {"experiment": self.candidates.experiments, "control": self.candidates.control}
        long["utility"] = self.forecast.utility(self.checked(criterion), base, everything)
        return pd.DataFrame(long).pivot_table("utility", "experiment", "control", sort=False)

    def best_control(self, criterion: Criterion | None = None, *, given: Any = ()) -> pd.DataFrame:
        """Return each experiment's best setting, between those tried too, by emulation (7.4.1)."""
        return best_control(self.by_control(criterion, given=given))

    def robustness(
        self,
        ranges: Mapping[str, tuple[float, float]],
        criterion: Criterion | Callable[..., Criterion] | None = None,
        **options: Any,
    ) -> Robustness:
        """Repeat the choice over ranges of the assumptions. See ``Robustness``."""
        return Robustness(self, ranges, criterion, **options)


def rank_experiments(
    outputs: Any,
    sd: Any = None,
    *,
    criterion: Criterion | None = None,
    given: Any = (),
    **options: Any,
) -> pd.DataFrame:
    """Rank candidate experiments, best first; by default, by the expected space cut out.

    ``outputs`` has a row per plausible input and a column per candidate. ``sd`` is the total
    error. ``options`` are those of ``Experiments``.
    """
    table = Experiments(outputs, sd, **options).rank(criterion, given=given)
    for note in table.attrs["notes"]:
        warnings.warn(note, stacklevel=2)
    return table


def choose_experiments(
    outputs: Any,
    sd: Any = None,
    n: int | None = None,
    *,
    criterion: Criterion | None = None,
    given: Any = (),
    **options: Any,
) -> Choice:
    """Choose n experiments; by default, by the expected space cut out.

    Without n, choose as many as are a gain if cost counts, and else one. ``options`` are those of
    ``Experiments``, and:

    budget
        The most to spend, or {kind of cost: most}. n is then an upper limit.
    certainty
        The probability with which an uncertain cost must be within the budget.
    reach
        Return the cheapest set with this utility. n is then an upper limit.
    repeat
        Whether a candidate may be chosen again, for more repeats.
    search
        "forward", "stepwise", "swaps" or "exhaustive". By default, the last where it is small.
    shared_control
        Whether all the experiments must have the same setting of the control variable.
    """
    goal = taken(options, CHOOSING)
    return Experiments(outputs, sd, **options).choose(n, criterion, given=given, **goal)
