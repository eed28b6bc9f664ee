"""The expected utility of designs under any criterion, and how far to trust it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import sqrt

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.experiments import exact
from hmwidgets.experiments.costs import Costs
from hmwidgets.experiments.criteria import Criterion
from hmwidgets.experiments.draws import Draws
from hmwidgets.experiments.measures import Measure, Resolution, SpaceCutOut
from hmwidgets.experiments.setting import Design, Errors, Sample, Trial
from hmwidgets.threads import thread_map

_SUBSAMPLES = 16
_REMEMBERED = 6
_ROUGHNESS = 10
_TIE_WITHIN_ERRORS = 2.0
_OBSERVING, _PAYING, _SUBSAMPLING = range(3)


@dataclass(frozen=True, eq=False)
class Forecast:
    """Several ``samples`` are simulators drawn from emulators, and count equally (7.3.5)."""

    samples: Sequence[Sample]
    errors: Errors
    costs: Mapping[str, Costs]
    draws: int
    seed: int
    _subset: list[Draws] | None = None
    _memory: dict[object, Floats] = field(default_factory=dict, init=False)
    _subsets: dict[int, list[Forecast]] = field(default_factory=dict, init=False)

    @cached_property
    def _observations(self) -> list[Draws]:
        rng, each = np.random.default_rng([self.seed, _OBSERVING]), self.draws // len(self.samples)
        return self._subset or [Draws.of(s, self.errors, max(each, 100), rng) for s in self.samples]

    @cached_property
    def _cost_scores(self) -> Floats:
        shape = len(self.errors.sd), sum(len(draws.truth) for draws in self._observations)
        rng = np.random.default_rng([self.seed, _PAYING])
        return rng.standard_normal((len(self.costs), *shape))

    @property
    def has_closed_form(self) -> bool:
        """Whether the expected space cut out can be had without drawing observations."""
        plain = len(self.samples) == 1 and self.samples[0].variance is None
        return plain and self.errors.mixing is None

    def cost(self, kind: str, trial: Trial, *, drawn: bool = False) -> Floats:
        """Return a column of mean costs, or, if ``drawn`` and uncertain, a column for each draw."""
        costs, uncertain = self.costs[kind], drawn and self.costs[kind].sd.any()
        scores = self._cost_scores[list(self.costs).index(kind)] if uncertain else None
        return costs.total(trial, self.errors.repeats, scores)

    def cost_of(
        self, kind: str, base: Design, additions: Sequence[int], share: float | None = None
    ) -> Floats:
        """Return the mean cost of ``base`` with each addition, or a quantile of it."""
        costs: dict[int, float] = {}
        for trial in trials(base, additions):
            drawn = self.cost(kind, trial, drawn=share is not None)
            values = drawn[:, 0] if share is None else np.quantile(drawn, share, axis=1)
            costs.update(zip(trial.additions, values, strict=True))
        return np.array([costs[c] for c in additions])

    def measured(self, measure: Measure, trial: Trial, pairs: int) -> Floats:
        """Return a measure for each draw; or its mean alone, if ``pairs`` of points give that."""
        pairs = pairs if self.has_closed_form and measure == SpaceCutOut() else 0
        key = measure, trial, pairs
        if (value := self._memory.pop(key, None)) is None:
            if pairs:
                outputs = (self._subset or self.samples)[0].outputs
                value = exact.space_cut_out(outputs, self.errors, trial, pairs)[:, None]
            else:
                value = np.hstack([measure.measure(draws, trial) for draws in self._observations])
        self._memory[key] = value
        if len(self._memory) > _REMEMBERED:
            del self._memory[next(iter(self._memory))]
        return value

    def distribution(self, criterion: Criterion, base: Design, additions: Sequence[int]) -> Floats:
        """Return the utility of ``base`` with each addition (rows) at each draw (columns)."""
        return self._values(criterion, base, additions, 0)

    def utility(
        self,
        criterion: Criterion,
        base: Design,
        additions: Sequence[int],
        pairs: int = exact.PAIRS_IN_SEARCH,
    ) -> Floats:
        """Return the expected utility of ``base`` with each of ``additions``."""
        return self._values(criterion, base, additions, pairs * criterion.is_linear).mean(axis=1)

    @cached_property
    def _rough(self) -> Forecast:
        return replace(self, draws=self.draws // _ROUGHNESS)

    def rough_utility(self, criterion: Criterion, base: Design, additions: Sequence[int]) -> Floats:
        """Return the utilities more quickly, from fewer draws or pairs."""
        return self._rough.utility(criterion, base, additions, exact.PAIRS_IN_SEARCH // _ROUGHNESS)

    def _values(
        self, criterion: Criterion, base: Design, additions: Sequence[int], pairs: int
    ) -> Floats:
        rows: list[int] = []
        values = []
        for trial in trials(base, additions):
            rows += trial.additions
            values.append(criterion.of(_Outcomes(self, trial, pairs)))
        if len(values) == 1:
            return values[0]
        return np.concatenate(values)[[rows.index(c) for c in additions]]

    def _subsamples(self, size: int) -> list[Forecast]:
        if size not in self._subsets:
            rng, self._subsets[size] = np.random.default_rng([self.seed, _SUBSAMPLING]), []
            for _ in range(_SUBSAMPLES):
                points = np.sort(rng.choice(self.samples[0].size, size, replace=False))
                subset = [draws.within(points) for draws in self._observations]
                self._subsets[size].append(replace(self, _subset=subset))
        return self._subsets[size]

    def estimate(
        self,
        criterion: Criterion,
        base: Design,
        additions: Sequence[int],
        pairs: int = exact.PAIRS_IN_SEARCH,
    ) -> tuple[Floats, Floats]:
        """Return utilities, and deviations D such that D D' is the covariance of their errors.

        The errors are those of the points and of the draws together, by a delete-d jackknife.
        """
        n = self.samples[0].size
        if criterion == SpaceCutOut() and self.has_closed_form and not base:
            return exact.singles(self.samples[0].outputs, self.errors, Trial((), tuple(additions)))
        utility = self.utility(criterion, base, additions, pairs)
        resolved = [len(part.names) for part in criterion.walk() if isinstance(part, Resolution)]
        size = n // 2 if base else min(n // 2, max(n // 8, 250, 50 * max(resolved, default=0)))

        def again(subsample: Forecast) -> Floats:
            return subsample.utility(criterion, base, additions, exact.PAIRS_IN_SEARCH // 2)

        repeated = np.column_stack(thread_map(again, self._subsamples(size)))
        deviations = _centred(repeated) * np.sqrt(size / (n - size))
        if (count := len(self.samples)) > 1:
            values = self.distribution(criterion, base, additions)
            if values.shape[1] > 1:
                each = values.reshape(len(values), count, -1).mean(axis=2)
                deviations = np.hstack([deviations, _centred(each) / np.sqrt(count)])
        return utility, deviations


@dataclass(frozen=True)
class _Outcomes:
    forecast: Forecast
    trial: Trial
    pairs: int

    def measured(self, measure: Measure) -> Floats:
        return self.forecast.measured(measure, self.trial, self.pairs)

    def cost(self, kind: str) -> Floats:
        return self.forecast.cost(kind, self.trial, drawn=True)


def _centred(repeated: Floats) -> Floats:
    return (repeated - repeated.mean(axis=1, keepdims=True)) / np.sqrt(repeated.shape[1] - 1)


def trials(base: Design, additions: Sequence[int]) -> Iterator[Trial]:
    """Yield the new candidates together, then each one that would be made once more."""
    if new := tuple(c for c in additions if c not in base):
        yield Trial(base, new)
    for again in sorted(set(base) & set(additions)):
        yield Trial(tuple(c for c in base if c != again), (again,), base.count(again) + 1)


def is_tie(lead: float, deviations: Floats, other: Floats) -> bool:
    """Say whether a lead in utility is within two standard errors of the difference."""
    difference = deviations - other
    return bool(lead <= _TIE_WITHIN_ERRORS * sqrt(difference @ difference) + 1e-14)


def ranks(utility: Floats, deviations: Floats) -> Ints:
    """Return ranks from 1. Designs share the rank of the best one that they tie with in a row."""
    order = np.argsort(-utility, kind="stable")
    result, leader = np.ones(len(order), np.intp), order[0]
    for place, c in enumerate(order[1:], 2):
        if is_tie(utility[leader] - utility[c], deviations[leader], deviations[c]):
            result[c] = result[leader]
        else:
            result[c], leader = place, c
    return result
