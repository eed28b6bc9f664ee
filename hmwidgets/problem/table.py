"""A user's table, from a file or from Python: columns found by name, and cells read as numbers."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, listed, suggestion
from hmwidgets.problem.table_file import Grid, read_grid, unmarked

type Source = (
    str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
)

_MISSING = frozenset(
    ",na,n/a,#n/a,nan,null,none,missing,-,--,\u2013,.,?,<na>,#div/0!,#num!,#value!".split(",")  # noqa: SIM905
)
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.,])(?:d|(?=[+-]\d{3}$))")
_SPACED_DIGITS = re.compile(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(?!\d))")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def _is_missing(cell: Any) -> bool:
    return cell.strip().lower() in _MISSING if isinstance(cell, str) else bool(pd.isna(cell))


def _squared_off(grid: Grid, source: str, ragged: bool) -> list[list[str]]:
    """Return the rows, each as long as the header."""
    width, rows = len(grid.header), grid.rows
    if all(len(row) == width + 1 and row[0].isdigit() and row[-1] for row in rows):
        labels = [int(row[0]) for row in rows]
        if labels == sorted(set(labels)) and len(labels) > 2:
            return [row[1:] for row in rows]  # R gives its row numbers no heading
    named = max((k + 1 for k, name in enumerate(grid.header) if name), default=0)
    for line, row in zip(grid.lines, rows, strict=True):
        if any(map(str.strip, row[width:])) or (len(row) < named and not ragged):
            raise InputError(
                f"{source}, line {line}, has {len(row)} cells but the header has {width}. "
                "Look for a line that was cut short, or a separator inside a number or name."
            )
    return [row[:width] + [""] * (width - len(row)) for row in rows]


@dataclass(frozen=True)
class Table:
    """Cells under their headings. The index holds the line or row numbers that messages cite."""

    cells: pd.DataFrame
    source: str
    unit: str

    @classmethod
    def read(
        cls, source: Source, what: str, expected: Sequence[str], *, ragged: bool = False
    ) -> Table:
        """Read ``what`` from a path or a Python table. If ``ragged``, rows may stop early."""
        if isinstance(source, str | os.PathLike):
            grid = read_grid(Path(source), expected)
            rows = _squared_off(grid, str(source), ragged)
            cells = pd.DataFrame(rows, grid.lines, grid.header, dtype=object)
            label, unit = str(source), "line"
        else:
            try:
                one_row = isinstance(source, Mapping) and all(map(np.isscalar, source.values()))
                cells = pd.DataFrame([source] if one_row else source)
            except (TypeError, ValueError) as error:
                raise InputError(f"The {what} are not a path or a table: {error}") from error
            if cells.index.name in expected and cells.index.name not in cells:
                cells = cells.reset_index()
            cells = cells.rename(columns=lambda name: str(name).strip())
            cells.index = pd.RangeIndex(1, len(cells) + 1)
            label, unit = f"The table of {what}", "row"
        cells = cells.loc[:, [not re.fullmatch(r"|Unnamed: \d+", name) for name in cells.columns]]
        for name, count in Counter(cells.columns).items():
            if count > 1:
                raise InputError(f"{label} has {count} columns named {name!r}. Keep only one.")
        return cls(cells, label, unit)

    def at(self, row: int) -> str:
        """Say where the row at this position is."""
        return f"{self.source}, {self.unit} {self.cells.index[row]}"

    def require_rows(self, most: int) -> None:
        """Refuse a table with no rows, or with too many."""
        if len(self.cells) == 0:
            raise InputError(f"{self.source} is empty: it has no rows of data.")
        if len(self.cells) > most:
            raise InputError(f"{self.source} has {len(self.cells):,} rows; the limit is {most:,}.")

    def named(self, names: Sequence[str]) -> Table:
        """Give each column whose heading differs from one of ``names`` only in case that name."""

        def folded(name: str) -> str:
            return re.sub(r"[\s_]+", "_", name.casefold())

        absent: dict[str, list[str]] = {}
        for name in set(names) - set(self.cells.columns):
            absent.setdefault(folded(name), []).append(name)
        others = [name for name in self.cells.columns if name not in set(names)] if absent else []
        counts = Counter(map(folded, others))
        renames = {}
        for heading in others:
            meant = absent.get(folded(heading), [])
            if meant and len(meant) + counts[folded(heading)] > 2:
                raise InputError(
                    f"{self.source} has names that differ only in case from {listed(meant)}, "
                    "so it is unclear which is which. Spell them exactly."
                )
            if meant:
                renames[heading] = meant[0]
        return Table(self.cells.rename(columns=renames), self.source, self.unit)

    def require(self, names: Sequence[str], role: str = "") -> None:
        """Refuse a table that lacks any of these columns."""
        missing = [name for name in names if name not in self.cells]
        if missing:
            spare = [name for name in self.cells.columns if name not in names]
            raise InputError(
                f"{self.source} has no column for {role}{listed(missing)}. Its columns are "
                f"{listed(self.cells.columns, 12)}.{suggestion(missing[0], spare)}"
            )

    def notes(self, known: Sequence[str], synonyms: Mapping[str, str]) -> list[str]:
        """Return the other columns, refusing one that looks meant as one of ``known``."""
        others = [name for name in self.cells.columns if name not in known]
        for name in others:
            plain = name.lower()
            near = get_close_matches(plain, known, n=1, cutoff=0.79)
            near += [k for k in known if sorted(k) == sorted(plain)]
            near += [to for start, to in synonyms.items() if re.fullmatch(start, plain)]
            if near:
                raise InputError(
                    f"{self.source} has a column {name!r}, which would be ignored. Rename it "
                    f"{near[0]!r} if that is meant, or else to something less like it."
                )
        return others

    def text(self, name: str) -> list[str]:
        """Return a column as text, with "" for empty cells or an absent column."""
        cells = self.cells[name] if name in self.cells else [""] * len(self.cells)
        return ["" if pd.isna(cell) else unmarked(str(cell).strip()) for cell in cells]

    def names(self) -> list[str]:
        """Return the column "name", whose entries must be present and distinct."""
        names, seen = self.text("name"), set()
        for row, name in enumerate(names):
            if not name or not name.isprintable() or name.startswith("hmw:"):
                raise InputError(f"{self.at(row)}, needs a name on one line, not {name!r}.")
            if name in seen:
                raise InputError(f"{self.at(row)}, repeats the name {name!r}. Keep only one.")
            seen.add(name)
        return names

    def is_numeric(self, name: str) -> bool:
        """Say whether a column is mostly numbers, rather than labels."""
        column = self.cells[name]
        if column.dtype.kind in "fiub":
            return True
        filled = [str(cell) for cell in column.iloc[:200] if not _is_missing(cell)]
        numeric = [
            re.fullmatch(r"[+\u2212-]?([\d., ]+([eEdD][+-]?\d+)?|inf) *", c, re.I) for c in filled
        ]
        return 2 * sum(map(bool, numeric)) >= len(filled)

    def numbers(self, names: Sequence[str]) -> Floats:
        """Return columns as an array, with NaN for empty cells and absent columns."""
        block = self.cells.reindex(columns=list(names))
        try:
            return block.to_numpy(float, copy=True, na_value=np.nan)
        except TypeError, ValueError:
            return self._irregular_numbers(block)

    def converted(self, names: Sequence[str]) -> Table:
        """Turn these columns into numbers. Read together, they settle what a comma means."""
        numbers = pd.DataFrame(self.numbers(names), self.cells.index, names)
        others = self.cells.drop(columns=names, errors="ignore")
        return Table(numbers.join(others), self.source, self.unit)

    def _irregular_numbers(self, block: pd.DataFrame) -> Floats:
        values = np.full(block.shape, np.nan)
        commas: list[tuple[int, int, str]] = []
        point = ""
        for (row, column), cell in np.ndenumerate(block.to_numpy(object)):
            if _is_missing(cell):
                continue
            text = _SPACED_DIGITS.sub("", str(cell).strip().lower().replace("\u2212", "-"))
            text = {"true": "1", "false": "0"}.get(text, text)
            try:
                values[row, column] = float(_FORTRAN_EXPONENT.sub("e", text).replace(",", "."))
            except ValueError:
                raise InputError(
                    f"{self.at(row)}, column {block.columns[column]!r}: {cell!r} is not a number. "
                    "Write it plainly, as in 1234.5, or leave the cell empty."
                ) from None
            if "," in text:
                commas.append((row, column, text))
            elif "." in text and isinstance(cell, str):
                point = cell
        if commas and (point or all(_MAY_BE_THOUSANDS.fullmatch(c[2]) for c in commas)):
            row, column, text = commas[0]
            raise InputError(
                f"{self.at(row)}, column {block.columns[column]!r}: the comma in {text!r} could "
                "mark decimals or thousands. Use decimal points and no thousands separators."
            )
        return values


def rows_by_name(source: Source, what: str, fields: Sequence[str]) -> Source:
    """Turn {name: {column: value}}, or {name: (values of ``fields``)}, into rows."""
    if not isinstance(source, Mapping):
        return source
    names = source.get("name", "")
    if np.ndim(names) == 1 and all(isinstance(name, str) for name in names):
        return source
    rows = []
    for name, entry in source.items():
        if not isinstance(entry, Mapping):
            count = len(entry) if isinstance(entry, list | tuple | np.ndarray) else 0
            if not 2 <= count <= len(fields):
                example = "(lower, upper)" if fields else "{'value': ..., 'sd': ...}"
                raise InputError(
                    f"In the {what}, {name!r} is {entry!r}, which is unclear. "
                    f"Give {example} or {{'lower': ..., 'upper': ...}}."
                )
            entry = dict(zip(fields, entry, strict=False))
        rows.append({"name": name, **entry})
    return rows
