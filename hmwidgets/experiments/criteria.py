"""Criteria: what an experiment is worth once its observation is known, and how they compose."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_count
from hmwidgets.experiments.costs import MONEY
from hmwidgets.experiments.setting import require_number


class Outcomes(Protocol):
    """What may come of some designs. Arrays have a row per design, and a column per observation."""

    def measured(self, measure: Any) -> Floats:
        """Return a measure of what is learnt."""

    def cost(self, kind: str) -> Floats:
        """Return a cost."""


class Criterion:
    """The utility u(d, z) of design d and observation z. Criteria add, subtract and scale."""

    @property
    def parts(self) -> tuple[Criterion, ...]:
        return ()

    @property
    def is_linear(self) -> bool:
        """Whether its mean depends on the measures only through their means."""
        return all(part.is_linear for part in self.parts)

    def of(self, outcomes: Outcomes) -> Floats:
        """Return the utility of each outcome."""
        raise NotImplementedError

    def walk(self) -> Iterator[Criterion]:
        """Yield this criterion, and all that it is made of."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def __add__(self, other: Criterion) -> Criterion:
        return Sum(self, other)

    def __sub__(self, other: Criterion) -> Criterion:
        return Sum(self, Scaled(other, -1.0))

    def __mul__(self, factor: float) -> Criterion:
        return Scaled(self, factor)

    __rmul__ = __mul__


def require_criterion(value: object) -> None:
    """Refuse what is not a criterion."""
    if not isinstance(value, Criterion):
        raise InputError(
            f"{value!r} is not a criterion. Compose one from hmwidgets.experiments, as in "
            "LogRemaining(SpaceCutOut(), alpha=1e-4)."
        )


@dataclass(frozen=True)
class _Wrapper(Criterion):
    inner: Criterion

    def __post_init__(self) -> None:
        require_criterion(self.inner)
        self._check()

    def _check(self) -> None:
        raise NotImplementedError

    @property
    def parts(self) -> tuple[Criterion, ...]:
        return (self.inner,)


@dataclass(frozen=True)
class Scaled(_Wrapper):
    """A criterion times a weight."""

    factor: float

    def _check(self) -> None:
        require_number("A criterion's weight", self.factor)

    def __str__(self) -> str:
        return f"{self.factor:.4g} * {self.inner}"

    def of(self, outcomes: Outcomes) -> Floats:
        return self.factor * self.inner.of(outcomes)


@dataclass(frozen=True)
class Sum(_Wrapper):
    """Two criteria together (6.5.52)."""

    other: Criterion

    def _check(self) -> None:
        require_criterion(self.other)

    def __str__(self) -> str:
        return f"({self.inner} + {self.other})"

    @property
    def parts(self) -> tuple[Criterion, ...]:
        return self.inner, self.other

    def of(self, outcomes: Outcomes) -> Floats:
        return self.inner.of(outcomes) + self.other.of(outcomes)


@dataclass(frozen=True)
class Transform(_Wrapper):
    """An attitude to risk: g(v) = (h(v) - h(0)) / (h(1) - h(0)), with v first clipped to [0, 1]."""

    alpha: float
    label = ""

    def _check(self) -> None:
        require_number(f"The alpha of {type(self).__name__}", self.alpha, above=0)

    def __str__(self) -> str:
        return f"{self.label} of {self.inner}, alpha {self.alpha:.3g}"

    @property
    def is_linear(self) -> bool:
        return False

    def _shape(self, v: Floats) -> Floats:
        raise NotImplementedError

    def of(self, outcomes: Outcomes) -> Floats:
        low, high = self._shape(np.array([0.0, 1.0]))
        return (self._shape(self.inner.of(outcomes).clip(0, 1)) - low) / (high - low)


@dataclass(frozen=True)
class Log(Transform):
    """h(v) = log(alpha + v): averse to the risk of learning little (6.4.32)."""

    alpha: float = 0.1
    label = "log"

    def _shape(self, v: Floats) -> Floats:
        return np.log(self.alpha + v)


@dataclass(frozen=True)
class LogRemaining(Transform):
    """h(v) = -log(1 + alpha - v): each halving of what remains is worth the same (6.4.33)."""

    alpha: float = 1e-4
    label = "log remaining"

    def _shape(self, v: Floats) -> Floats:
        return -np.log(1 - v + self.alpha)


@dataclass(frozen=True)
class Power(Transform):
    """h(v) = v ** alpha: averse to risk below 1, and prone to it above (6.4.34)."""

    alpha: float = 0.5
    label = "power"

    def _shape(self, v: Floats) -> Floats:
        return v**self.alpha


@dataclass(frozen=True)
class ShiftedPower(Transform):
    """h(v) = (alpha + v) ** gamma, with gamma odd: indifferent around v = -alpha (6.4.35)."""

    alpha: float = -0.5
    gamma: int = 3

    def _check(self) -> None:
        require_number("The alpha of ShiftedPower", self.alpha)
        require_count("gamma", self.gamma, 1, 99)
        if self.gamma % 2 == 0:
            raise InputError(f"gamma is {self.gamma}; it must be odd, or more could be worth less.")

    def __str__(self) -> str:
        return f"shifted power of {self.inner}, alpha {self.alpha:.3g}, gamma {self.gamma}"

    def _shape(self, v: Floats) -> Floats:
        shifted = self.alpha + v
        return shifted * (shifted * shifted) ** (self.gamma // 2)


@dataclass(frozen=True)
class Cost(Criterion):
    """A cost, to weigh against what is learnt: ``SpaceCutOut() - 0.01 * Cost("radiation")``."""

    kind: str = MONEY

    def __str__(self) -> str:
        return self.kind

    def of(self, outcomes: Outcomes) -> Floats:
        return outcomes.cost(self.kind)


@dataclass(frozen=True)
class PerCost(_Wrapper):
    """A criterion over cost ** power (6.6.56, 6.8.60)."""

    power: float = 1.0
    kind: str = MONEY

    def _check(self) -> None:
        require_number("The power of the cost", self.power, above=0)

    def __str__(self) -> str:
        return f"{self.inner}, per {self.kind}" + (f"^{self.power:.3g}" if self.power != 1 else "")

    @property
    def parts(self) -> tuple[Criterion, ...]:
        return self.inner, Cost(self.kind)

    def of(self, outcomes: Outcomes) -> Floats:
        return self.inner.of(outcomes) / outcomes.cost(self.kind) ** self.power


class Custom(Criterion):
    """Any function of other criteria (6.6.59). It gets an array for each, and returns one."""

    def __init__(self, function: Callable[..., Floats], *parts: Criterion) -> None:
        if not callable(function) or not parts:
            raise InputError("Custom takes a function, and then the criteria that it combines.")
        for part in parts:
            require_criterion(part)
        self._function, self._parts = function, parts

    def __str__(self) -> str:
        return f"a function of {' and '.join(map(str, self._parts))}"

    @property
    def parts(self) -> tuple[Criterion, ...]:
        return self._parts

    @property
    def is_linear(self) -> bool:
        return False

    def of(self, outcomes: Outcomes) -> Floats:
        # Copies, because the measures are kept for the next criterion.
        utility = np.asarray(self._function(*(p.of(outcomes).copy() for p in self._parts)), float)
        if utility.ndim != 2 or not np.isfinite(utility).all():
            raise InputError("A Custom criterion must return a finite number for each it is given.")
        return utility
