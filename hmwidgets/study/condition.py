"""Conditions such as ``k1 > 0.5 and CO2 (ppm) <= 400``. They are read, and never run as code."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hmwidgets.arrays import Mask
from hmwidgets.errors import InputError, suggestion

LONGEST = 2000
_SIGNS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_SIGN = re.compile(rf"\s*({'|'.join(_SIGNS)})\s*")
_JOIN = re.compile(r"\s+(and|or)\s+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LABEL = re.compile(r"'[^']*'|\"[^\"]*\"")
_FORM = "Compare names with numbers or each other, as in 'a > 0.5 and 1 < b <= 2'."


class _Term(NamedTuple):
    """A column's name, or else a number or a quoted label."""

    name: str | None
    value: float | str = 0.0

    def of(self, table: pd.DataFrame) -> Any:
        return self.value if self.name is None else table[self.name].to_numpy()


Comparison = tuple[_Term, str, _Term]


def _term(text: str, at: int, names: list[str]) -> tuple[_Term, int]:
    """Read one term. A name may hold any character, so the longest that fits is taken."""
    found = [(_Term(name), at + len(name)) for name in names if text.startswith(name, at)]
    if number := _NUMBER.match(text, at):
        found.append((_Term(None, float(number[0])), number.end()))
    if label := _LABEL.match(text, at):
        found.append((_Term(None, label[0][1:-1]), label.end()))
    for term, end in sorted(found, key=lambda item: -item[1]):
        if end == len(text) or _SIGN.match(text, end) or _JOIN.match(text, end):
            return term, end
    word = _JOIN.split(_SIGN.split(text[at:])[0])[0][:60]
    hint = suggestion(word, names) or f" {_FORM}"
    raise InputError(f"In the condition, {word!r} is not an input, an output or a number.{hint}")


@dataclass(frozen=True)
class Condition:
    """Holds where all the comparisons of any one of the ``groups`` do: "and" binds before "or"."""

    text: str
    groups: list[list[Comparison]]

    @classmethod
    def read(cls, text: str, names: list[str]) -> "Condition":
        """Read a condition on the columns ``names``."""
        if len(text := text.strip()) > LONGEST:
            raise InputError(f"A condition may have at most {LONGEST:,} characters.")
        groups: list[list[Comparison]] = [[]]
        at = 0
        while True:
            left, at = _term(text, at, names)
            if not _SIGN.match(text, at):
                raise InputError(f"The condition lacks a sign such as < or >. {_FORM}")
            while sign := _SIGN.match(text, at):
                right, at = _term(text, sign.end(), names)
                if left.name is None and right.name is None:
                    raise InputError(f"The condition compares two constants. {_FORM}")
                groups[-1].append((left, sign[1], right))
                left = right
            if not (join := _JOIN.match(text, at)):
                return cls(text, groups)
            groups += [[]] if join[1].lower() == "or" else []
            at = join.end()

    @property
    def names(self) -> list[str]:
        terms = [term for group in self.groups for a, _, b in group for term in (a, b)]
        return list(dict.fromkeys(term.name for term in terms if term.name is not None))

    def holds(self, table: pd.DataFrame) -> Mask:
        """Return which rows meet the condition."""
        try:
            met = [[_SIGNS[s](a.of(table), b.of(table)) for a, s, b in own] for own in self.groups]
        except TypeError:
            raise InputError("The condition compares a label with a number.") from None
        return np.asarray(np.any([np.all(own, axis=0) for own in met], axis=0))
