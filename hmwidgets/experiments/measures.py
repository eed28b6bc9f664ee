"""Measures of what an observation teaches: the space it cuts out, and the variance it resolves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, listed
from hmwidgets.experiments.criteria import Criterion, Outcomes
from hmwidgets.experiments.setting import Sample, Trial, require_number
lazy from hmwidgets.experiments.draws import Draws
lazy from hmwidgets.experiments.survivors import determinants

MOST_RESOLVED = 40
POINTS_PER_RESOLVED = 10
_LEVELS = 16
_HIGHEST_IMPLAUSIBILITY = 50


class Measure(Criterion):
    """A criterion that is worked out from the points that survive each observation."""

    def of(self, outcomes: Outcomes) -> Floats:
        return outcomes.measured(self)

    def check(self, sample: Sample) -> None:
        """Refuse a sample on which it cannot be worked out."""
        raise NotImplementedError

    def measure(self, draws: Draws, trial: Trial) -> Floats:
        """Return its value for each design and each drawn observation."""
        raise NotImplementedError


@dataclass(frozen=True)
class Within:
    """Gives ``weight`` to the points whose input ``name`` lies in a range, and 1 to the rest."""

    name: str
    lower: float = -np.inf
    upper: float = np.inf
    weight: float = 4.0

    def __post_init__(self) -> None:
        if not self.lower <= self.upper:
            raise InputError(f"The range of {self.name!r} is empty: lower must not exceed upper.")

    def __call__(self, columns: Mapping[str, Floats]) -> Floats:
        values = columns[self.name]
        return np.where((self.lower <= values) & (values <= self.upper), self.weight, 1.0)


@dataclass(frozen=True)
class Ramp:
    """A worth that rises in a straight line, from 0 at implausibility ``start`` to 1 at ``end``."""

    start: float
    end: float

    def __post_init__(self) -> None:
        require_number("The start of the ramp", self.start, above=0)
        require_number("The end of the ramp", self.end, above=self.start)

    def __call__(self, implausibility: Floats) -> Floats:
        return np.interp(implausibility, [self.start, self.end], [0, 1])


@dataclass(frozen=True)
class SpaceCutOut(Measure):
    """The share of the region that the observation rules out (6.2.4).

    ``weights`` makes some points count for more (6.4.36). It is a function of the named columns,
    such as ``Within``; or a list of them, which multiply; or the name of a column. ``worth`` is a
    rising function of the implausibility that takes the place of the cutoff (6.4.38).
    """

    weights: Any = ()
    worth: Callable[[Floats], Floats] | None = None

    def __post_init__(self) -> None:
        several = isinstance(self.weights, list | tuple)
        weights = tuple(self.weights) if several else (self.weights,)
        if not all(callable(weight) or isinstance(weight, str) for weight in weights):
            raise InputError(
                "weights must be a function of the points, such as Within('k', upper=1), or the "
                "name of a column of the points that holds them."
            )
        object.__setattr__(self, "weights", weights)

    def __str__(self) -> str:
        graded = " graded by implausibility" if self.worth else ""
        return f"{'weighted ' if self.weights else ''}space cut out{graded}"

    def _levels(self, cutoff: float, count: int) -> list[tuple[float, float]]:
        """Write the worth as a sum of steps: return the implausibility and height of each."""
        if self.worth is None:
            return [(cutoff, 1.0)]
        grid = np.linspace(0, _HIGHEST_IMPLAUSIBILITY, 50_001)
        worth = np.asarray(self.worth(grid), float)
        rising = worth.shape == grid.shape and np.all(np.diff(worth) >= 0) and worth[-1] > worth[0]
        if not rising or not np.isfinite(worth).all():
            raise InputError("worth must take an array of implausibilities, and rise with them.")
        worth = (worth - worth[0]) / (worth[-1] - worth[0])
        if len(steps := np.flatnonzero(np.diff(worth))) <= _LEVELS:
            return list(zip(grid[steps], np.diff(worth)[steps], strict=True))
        middles = np.searchsorted(worth, (np.arange(count) + 0.5) / count)
        return [(level, 1 / count) for level in grid[middles]]

    def _point_weights(self, sample: Sample) -> Floats:
        product = np.ones(sample.size)
        for weight in self.weights:
            try:
                factor = (
                    sample.column(weight) if isinstance(weight, str) else weight(sample.columns)
                )
            except KeyError as error:
                sample.column(str(error.args[0]))
                raise
            if np.shape(factor) != product.shape or not np.all(np.isfinite(factor) & (factor >= 0)):
                raise InputError("The weights must be a number, 0 or more, for each point.")
            product *= np.asarray(factor)
        return product

    def check(self, sample: Sample) -> None:
        if not self._point_weights(sample).any():
            raise InputError("The weights are 0 at every point. Some must be positive.")

    def measure(self, draws: Draws, trial: Trial) -> Floats:
        weights = draws.at_points(self._point_weights(draws.sample))
        features = weights[:, None] if self.weights else None
        # A subsample serves only the standard error, for which a few steps are enough.
        levels = self._levels(draws.errors.cutoff, _LEVELS if draws.is_whole else _LEVELS // 4)
        kept = sum(
            height * draws.over_survivors(trial, features, cutoff, lambda sums: sums[..., -1])
            for cutoff, height in levels
        )
        return np.asarray(1 - kept / (weights.sum() or 1.0))


@dataclass(frozen=True)
class Resolution(Measure):
    """1 - det Var(after) / det Var(before), of these inputs or outputs (6.5.46, 6.5.49).

    Each determinant is corrected for its bias on few points. An observation that leaves too few
    for one counts as the mean of those that leave enough.
    """

    names: Sequence[str]

    def __post_init__(self) -> None:
        names = [self.names] if isinstance(self.names, str) else list(self.names)
        if not 1 <= len(set(names)) == len(names) <= MOST_RESOLVED:
            raise InputError(f"Resolution takes from 1 to {MOST_RESOLVED} distinct names.")
        object.__setattr__(self, "names", tuple(map(str, names)))

    def __str__(self) -> str:
        return f"variance resolved in {', '.join(self.names)}"

    def _standardised(self, sample: Sample) -> Floats:
        values = np.column_stack([sample.scaled.get(n, sample.column(n)) for n in self.names])
        spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        return (values - values.mean(axis=0)) / spread

    def check(self, sample: Sample) -> None:
        values, needed = self._standardised(sample), POINTS_PER_RESOLVED * len(self.names)
        if sample.size < needed:
            raise InputError(
                f"{sample.size} points are too few for the determinant of the variance of "
                f"{listed(self.names)}. Give at least {needed} points, or fewer names."
            )
        if np.linalg.eigvalsh(values.T @ values / sample.size)[0] < 1e-10:
            raise InputError(
                f"The determinant of the variance of {listed(self.names)} is 0 already: one is "
                "constant, or follows from the others. Leave that one out."
            )

    def measure(self, draws: Draws, trial: Trial) -> Floats:
        values, size = draws.at_points(self._standardised(draws.sample)), len(self.names)
        # Whitening keeps the running sums accurate where the columns are nearly dependent.
        scales, axes = np.linalg.eigh(values.T @ values / len(values))
        values = values @ axes / np.sqrt(np.maximum(scales, 1e-12))
        rows, columns = np.tril_indices(size)
        features = np.hstack([values, values[:, rows] * values[:, columns]])
        before = determinants(np.append(len(values), features.sum(axis=0))[None, None], size)
        after = draws.over_survivors(
            trial, features, draws.errors.cutoff, lambda sums: determinants(sums, size)
        )
        resolved = 1 - after / (before.item() or np.nan)
        known = np.isfinite(resolved)
        typical = np.sum(resolved, axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
        return np.where(known, resolved, typical[:, None])
