"""The simulator's inputs, and the conversion between their own units and the unit cube."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints
from hmwidgets.errors import InputError, listed
from hmwidgets.problem.grid import Cells, Grid
from hmwidgets.problem.input_rows import InputRow
from hmwidgets.problem.table import Source, Table, rows_by_name

MOST_INPUTS = 500
MOST_POINTS = 10_000_000
_MOST_CELLS = 2000  # emulators take a longer range of integers as continuous
_COLUMNS = ("name", "lower", "upper", "scale", "type", "levels", "value")
_SYNONYMS = {"log.*|transform.*|scaling": "scale"}
_SCALES: dict[str, tuple[Any, Any]] = {"log": (np.log, np.exp), "sqrt": (np.sqrt, np.square)}


def _rows(table: Table) -> list[InputRow]:
    if "levels" in table.cells:
        joined = table.cells["levels"].map(lambda c: "|".join(map(str, c)) if np.ndim(c) else c)
        table = replace(table, cells=table.cells.assign(levels=joined))
    if not {"type", "levels", "value"} & set(table.cells.columns):
        table.require(["lower", "upper"])
    numbers, rows = table.numbers(["lower", "upper", "value"]).tolist(), []
    texts = zip(*map(table.text, ("name", "scale", "type", "levels")), strict=True)
    for k, (name, scale, kind, levels) in enumerate(texts):
        (lower, upper, value), labels = numbers[k], levels.split("|") if levels else []
        row = InputRow(lower, upper, scale.lower(), kind.lower(), [*map(str.strip, labels)], value)
        try:
            rows.append(row.checked())
        except InputError as error:
            raise InputError(f"{table.at(k)}, input {name!r}: {error}") from None
    return rows


@dataclass(frozen=True)
class Inputs:
    """Each varying input's range and type, and the scale on which the range is uniform.

    A category's value is the position of its label among its ``levels``. The ``fixed`` inputs are
    given to the simulator, but are no part of the cube.
    """

    names: list[str]
    lower: Floats
    upper: Floats
    scales: list[str]
    notes: dict[str, dict[str, str]] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    fixed: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Source) -> Inputs:
        """Read a table of name, lower, upper and, optionally, scale, type, levels and value."""
        source = rows_by_name(source, "inputs", _COLUMNS[1:4])
        table = Table.read(source, "inputs", _COLUMNS[:6], ragged=True).named(_COLUMNS)
        table.require_rows(MOST_INPUTS)
        table.require(["name"])
        names, others = table.names(), table.notes(_COLUMNS, _SYNONYMS)
        rows = dict(zip(names, _rows(table), strict=True))
        varying = {name: row for name, row in rows.items() if row.type != "fixed"}
        if not varying:
            raise InputError(f"{table.source} has only fixed inputs. At least one must vary.")
        return cls(
            list(varying),
            np.array([row.lower for row in varying.values()]),
            np.array([row.upper for row in varying.values()]),
            [row.scale for row in varying.values()],
            {note: dict(zip(names, table.text(note), strict=True)) for note in others},
            {name: row.type for name, row in varying.items() if row.type != "real"},
            {name: row.levels for name, row in varying.items() if row.levels},
            {name: row.value for name, row in rows.items() if row.type == "fixed"},
        )

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *self.fixed]

    def table(self) -> pd.DataFrame:
        """Return the table that ``read`` would turn into these inputs."""
        columns = {"lower": self.lower, "upper": self.upper, "scale": self.scales}
        table = pd.DataFrame(columns, self.names).reindex(self.all_names)
        levels = {name: "|".join(labels) for name, labels in self.levels.items()}
        optional = {"type": self.types, "levels": levels, "value": self.fixed} | self.notes
        filled = {name: pd.Series(cells) for name, cells in optional.items() if cells}
        return table.assign(**filled).rename_axis("name").reset_index()

    @property
    def _whole(self) -> Ints:
        return np.flatnonzero(np.isin(self.names, list(self.types)))

    def _rescaled(self, values: Floats, direction: int, overwrite: bool = False) -> Floats:
        result = values if overwrite else np.array(values, float)
        for scale in set(self.scales) - {"linear"}:
            columns = np.array(self.scales) == scale
            with np.errstate(invalid="ignore", divide="ignore"):
                result[..., columns] = _SCALES[scale][direction](result[..., columns])
        return result

    @cached_property
    def _ends(self) -> Floats:
        """Return what 0 and 1 stand for. A whole number takes half a unit on either side."""
        ends = np.stack([self.lower, self.upper])
        ends[:, self._whole] += [[-0.5], [0.5]]
        return np.nan_to_num(self._rescaled(ends, 0))

    def to_unit(self, values: Floats, *, overwrite: bool = False) -> Floats:
        """Map values to the unit cube. One that its scale cannot take is not finite."""
        (low, high), result = self._ends, self._rescaled(values, 0, overwrite)
        result -= low
        result /= high - low
        return result

    def numbers_at(self, x: Floats, *, clip: bool = True) -> Floats:
        """Return points of the unit cube in the inputs' own units, with categories as numbers."""
        low, high = self._ends
        values = self._rescaled(low + x * (high - low), 1)
        if clip:
            values = values.clip(self.lower, self.upper)
        values[..., self._whole] = np.floor(values[..., self._whole] + 0.5)
        return values

    def labelled(self, values: Floats) -> pd.DataFrame:
        """Return values as a table, with whole numbers, labels, and the fixed inputs."""
        table = pd.DataFrame(values, columns=self.names).astype(dict.fromkeys(self.types, int))
        for name, labels in self.levels.items():
            table[name] = np.array(labels, object)[table[name]]
        return table.assign(**self.fixed)

    def from_unit(self, x: Floats) -> pd.DataFrame:
        """Return points of the unit cube as a table in the inputs' own units."""
        return self.labelled(self.numbers_at(x))

    def numbers_of(self, runs: pd.DataFrame) -> Floats:
        """Undo ``labelled``, for a table that was already checked. An unknown label gives NaN."""
        table = runs.reindex(columns=self.names)
        for name, labels in self.levels.items():
            table[name] = table[name].map({label: k for k, label in enumerate(labels)})
        return table.to_numpy(float)

    @cached_property
    def grid(self) -> Grid:
        axes = []
        for j in self._whole:
            if self.upper[j] - self.lower[j] < _MOST_CELLS:
                halves = np.arange(self.lower[j], self.upper[j] + 0.25, 0.5)
                x = self.to_unit(np.tile(halves[:, None], len(self.names)))[:, j]
                axes.append(Cells(int(j), x[1::2], x[::2], self.names[j] not in self.levels))
        return Grid(tuple(axes))

    def _coded(self, table: Table, name: str) -> list[int]:
        labels, codes = self.levels[name], []
        known = {label.casefold(): k for k, label in enumerate(labels)}
        for row, text in enumerate(table.text(name)):
            codes.append(known.get(text.casefold(), known.get(text.removesuffix(".0"), -1)))
            if codes[-1] < 0:
                raise InputError(
                    f"{table.at(row)}: {name!r} is {text!r}, not one of {listed(labels, 20)}."
                )
        return codes

    def values_in(self, table: Table) -> Floats:
        """Return the varying inputs of each row of a table, which must all be given."""
        table.require(self.names, "the input ")
        codes = {name: self._coded(table, name) for name in self.levels}
        values = replace(table, cells=table.cells.assign(**codes)).numbers(self.all_names)
        values, constants = values[:, : len(self.names)], values[:, len(self.names) :]

        def refuse(wrong: Floats, names: Any, fault: str) -> None:
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                raise InputError(f"{table.at(row)}: the input {str(names[column])!r} {fault}.")

        refuse(
            ~np.isfinite(values), self.names, "has no finite value. Fill it in, or remove the row"
        )
        whole_names = np.array(self.names)[self._whole]
        refuse(values[:, self._whole] % 1 != 0, whole_names, "must be a whole number")
        fixed = np.array(list(self.fixed.values()))
        differs = np.abs(constants - fixed) > 1e-3 * np.abs(fixed)
        refuse(
            differs, list(self.fixed), "is fixed at another value. Give it a range, if it varies"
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

    def _points_table(self, source: Source) -> Table:
        table = Table.read(source, "points", self.names).named(self.all_names)
        if len(table.cells):
            table.require_rows(MOST_POINTS)
        return table

    def table_of(self, source: Source) -> pd.DataFrame:
        """Read a table of points, and return its inputs."""
        return self.labelled(self.values_in(self._points_table(source)))

    def points(self, source: Source, *, on_scale: bool = True) -> tuple[Floats, pd.Index]:
        """Read a table of points. Return them on the unit cube, with an index for results."""
        table = self._points_table(source)
        x = self.to_unit(self.values_in(table), overwrite=True)
        if on_scale:
            self.require_on_scale(table, x)
        return x, source.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(x))


def outside_cube(x: Floats, tolerance: float = 1e-9) -> Floats:
    """Return which coordinates lie outside their range."""
    return ~(np.abs(x - 0.5) <= 0.5 + tolerance)
