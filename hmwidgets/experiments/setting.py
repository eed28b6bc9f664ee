"""What is known before an experiment: the candidates' outputs, and their errors."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from hmwidgets.arrays import Floats, Ints
from hmwidgets.errors import InputError, suggestion

Design = tuple[int, ...]
"""Positions of candidates, in increasing order. One that is there twice has twice the repeats."""


def require_number(what: str, value: Any, above: float = -np.inf) -> None:
    """Refuse a ``value`` that is not a finite number above a limit."""
    if not isinstance(value, Real) or not isfinite(value) or not float(value) > above:
        limit = f" above {above:g}" if isfinite(above) else ""
        raise InputError(f"{what} is {value!r}; it must be a finite number{limit}.")


class Trial(NamedTuple):
    """Designs to compare: ``base`` with each of the ``additions`` in turn, made ``times`` over."""

    base: Design
    additions: tuple[int, ...]
    times: int = 1

    @property
    def members(self) -> tuple[Ints, Ints]:
        """Return the distinct candidates of the base, and how often each is there."""
        counts = Counter(self.base)
        return np.array(list(counts), np.intp), np.array(list(counts.values()), np.intp)


@dataclass(frozen=True, eq=False)
class Sample:
    """The candidates' outputs, of shape (candidates, points), at points uniform over the region.

    ``variance`` is the emulators', if they will also judge the observation (7.3.2). ``columns``
    holds whatever a criterion may name, and ``scaled`` those inputs that have a scale of their own.
    """

    outputs: Floats
    variance: Floats | None = None
    columns: Mapping[str, Floats] = field(default_factory=dict)
    scaled: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return int(self.outputs.shape[1])

    @cached_property
    def order(self) -> Ints:
        return np.argsort(self.outputs, axis=1)

    def column(self, name: str) -> Floats:
        """Return the values of an input or output that a criterion names."""
        if name not in self.columns:
            raise InputError(
                f"The criterion names {name!r}, which is not a column of the outputs or of the "
                f"points.{suggestion(name, self.columns) or ' Give the inputs as points=.'}"
            )
        if not np.isfinite(self.columns[name]).all():
            raise InputError(f"{name!r} has missing values. Fill them in, or remove those rows.")
        return self.columns[name]


@dataclass(frozen=True, eq=False)
class Errors:
    """Each candidate's error has variance ``sd**2 + repeat_sd**2 / repeats`` (7.2.3).

    With ``df`` it follows Student's t, scaled to that variance. ``mixing`` is a square root of the
    correlation between the parts that do not average out.
    """

    sd: Floats
    repeat_sd: Floats
    repeats: Floats
    cutoff: float = 3.0
    df: float | None = None
    mixing: Floats | None = None

    def averaging_variance(self, which: Ints, times: Ints | int) -> Floats:
        """Return the variance of the part that repeats reduce."""
        return self.repeat_sd[which] ** 2 / (self.repeats[which] * times)

    def total_sd(self, which: Ints, times: Ints | int = 1) -> Floats:
        """Return the standard deviation of the whole error."""
        return np.hypot(self.sd[which], np.sqrt(self.averaging_variance(which, times)))


def error_cdf(x: Floats, df: float | None) -> Floats:
    """Return the distribution function of an error with variance 1."""
    return ndtr(x) if df is None else stdtr(df, x * np.sqrt(df / (df - 2)))


@lru_cache(16)
def _student_scores(df: float) -> tuple[Floats, Floats]:
    normal = np.linspace(-7, 7, 2801)
    return normal, -np.sign(normal) * stdtrit(df, ndtr(-np.abs(normal))) * np.sqrt((df - 2) / df)


def from_normal(scores: Floats, df: float | None) -> Floats:
    """Return the errors with variance 1 that lie at the same quantiles as these normal scores."""
    return scores if df is None else np.interp(scores, *_student_scores(df))
