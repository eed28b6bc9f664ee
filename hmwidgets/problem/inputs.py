"""The simulator's inputs, and the conversion between their own units and the unit cube."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_choice
from hmwidgets.problem.table import Source, Table, rows_by_name

MOST_INPUTS = 500
MOST_POINTS = 10_000_000
_COLUMNS = ("name", "lower", "upper", "scale")
_SYNONYMS = {"log.*|transform.*|scaling": "scale"}
_SCALES: dict[str, tuple[Any, Any]] = {
    "linear": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, np.square),
}


@dataclass(frozen=True)
class Inputs:
    """Each input's range, and the scale on which the range is uniform."""

    names: list[str]
    lower: Floats
    upper: Floats
    scales: list[str]
    notes: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Source) -> "Inputs":
        """Read a table with the columns name, lower, upper and, optionally, scale."""
        source = rows_by_name(source, "inputs", _COLUMNS[1:])
        table = Table.read(source, "inputs", _COLUMNS, ragged=True).named(_COLUMNS)
        table.require_rows(MOST_INPUTS)
        table.require(_COLUMNS[:3])
        notes = {name: table.text(name) for name in table.notes(_COLUMNS, _SYNONYMS)}
        names, (lower, upper) = table.names(), table.numbers(["lower", "upper"]).T
        scales = [scale.lower() or "linear" for scale in table.text("scale")]
        for row, (low, high, scale) in enumerate(zip(lower, upper, scales, strict=True)):
            where = f"{table.at(row)}, input {names[row]!r}"
            require_choice(f"{where}: the scale", scale, _SCALES)
            if not np.isfinite([low, high]).all():
                raise InputError(f"{where}: lower and upper must both be finite numbers.")
            if low >= high:
                raise InputError(f"{where}: lower ({low:g}) must be less than upper ({high:g}).")
            if (scale == "log" and low <= 0) or (scale == "sqrt" and low < 0):
                raise InputError(
                    f"{where}: a {scale} scale cannot start at {low:g}. "
                    "Raise lower, or make the scale linear."
                )
        return cls(names, lower, upper, scales, notes)

    def table(self) -> pd.DataFrame:
        """Return the table that ``read`` would turn into these inputs."""
        columns = (self.names, self.lower, self.upper, self.scales)
        return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)) | self.notes)

    def _rescaled(self, values: Floats, direction: int) -> Floats:
        result = np.array(values, float)
        for scale in set(self.scales) - {"linear"}:
            columns = np.array(self.scales) == scale
            with np.errstate(invalid="ignore", divide="ignore"):
                result[..., columns] = _SCALES[scale][direction](result[..., columns])
        return result

    def to_unit(self, values: Floats) -> Floats:
        """Map values to the unit cube. One that its scale cannot take is not finite."""
        low, high = self._rescaled(np.stack([self.lower, self.upper]), 0)
        result = self._rescaled(values, 0)
        result -= low
        result /= high - low
        return result

    def from_unit(self, x: Floats) -> pd.DataFrame:
        """Return points of the unit cube as a table in the inputs' own units."""
        low, high = self._rescaled(np.stack([self.lower, self.upper]), 0)
        values = self._rescaled(low + x * (high - low), 1).clip(self.lower, self.upper)
        return pd.DataFrame(values, columns=self.names)

    def values_in(self, table: Table) -> Floats:
        """Return the inputs of each row of a table, which must all be given."""
        table.require(self.names, "the input ")
        values = table.numbers(self.names)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"{table.at(row)}, has no finite value for the input {self.names[column]!r}. "
                "Fill it in, or remove the row."
            )
        return values

    def require_on_scale(self, table: Table, x: Floats) -> None:
        """Refuse a value that has no place on its input's scale, such as 0 on a log scale."""
        if not np.isfinite(x).all():
            row, column = np.argwhere(~np.isfinite(x))[0]
            raise InputError(
                f"{table.at(row)}: the value of {self.names[column]!r} is too low for its "
                f"{self.scales[column]} scale. Give the input itself, not a transform of it."
            )

    def points(self, source: Source, *, on_scale: bool = True) -> tuple[Floats, pd.Index]:
        """Read a table of points. Return them on the unit cube, with an index for results."""
        table = Table.read(source, "points", self.names).named(self.names)
        if len(table.cells):
            table.require_rows(MOST_POINTS)
        x = self.to_unit(self.values_in(table))
        if on_scale:
            self.require_on_scale(table, x)
        return x, source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(x))


def outside_cube(x: Floats, tolerance: float = 1e-9) -> Floats:
    """Return which coordinates lie outside their range."""
    return ~(np.abs(x - 0.5) <= 0.5 + tolerance)
