"""The folder runs/: CSV files that are only ever added to."""

import csv
import hashlib
import io
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from hmwidgets.errors import InputError
from hmwidgets.problem.table_file import as_text, to_csv, unmarked
from hmwidgets.study.folder import reading, write_whole

ERROR = "hmw:error"
"""The column that says why a run failed."""
SEED = "hmw:seed"
"""The column of the seed that the simulator was given."""


class RunStore:
    """Numbered files of runs. A wave names the files that it took; the others wait for the next."""

    def __init__(self, study: Path, categories: Iterable[str]) -> None:
        self.path, self.categories = study / "runs", set(categories)
        self._tables: dict[str, pd.DataFrame] = {}

    def names(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("[0-9]*.csv") if path.stem.isdigit())

    def new_path(self) -> Path:
        number = max((int(name[:-4]) for name in self.names()), default=0) + 1
        return self.path / f"{number:04d}.csv"

    def add(self, runs: pd.DataFrame) -> None:
        write_whole(self.new_path(), to_csv(runs))

    def _content(self, name: str) -> bytes:
        """Return a file's whole lines: a crash may have cut the last one short."""
        content = (self.path / name).read_bytes().replace(b"\r\n", b"\n")
        return content[: content.rfind(b"\n") + 1]

    def hashes(self, names: Iterable[str]) -> dict[str, str]:
        return {name: hashlib.sha256(self._content(name)).hexdigest() for name in names}

    def _parse(self, content: bytes) -> pd.DataFrame:
        # Read as text first: pandas' own parser may change a number's last digit.
        cells = pd.read_csv(io.BytesIO(content), dtype=object, keep_default_na=False, na_values="")
        cells = cells.rename(columns=unmarked)
        words = cells.columns.isin([ERROR, *self.categories])
        numbers = cells.loc[:, ~words]
        numbers = pd.DataFrame(numbers.to_numpy(float), columns=numbers.columns)
        return numbers.join(cells.loc[:, words].map(unmarked, na_action="ignore"))

    def read(self, files: Mapping[str, str]) -> pd.DataFrame:
        """Return the runs in these files, each of which must still have the given hash."""
        for name, expected in files.items():
            if expected in self._tables:
                continue
            with reading(self.path / name):
                content = self._content(name)
                if hashlib.sha256(content).hexdigest() != expected:
                    raise InputError(
                        "it has changed since a wave used it. Restore it from a copy, or undo "
                        "the waves back to that one with `hmw undo`."
                    )
                self._tables[expected] = self._parse(content) if content else pd.DataFrame()
        tables = [self._tables[key] for key in files.values() if len(self._tables[key])]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _cell(value: float | str) -> float | str:
    if isinstance(value, str):
        return as_text(value)
    return value if abs(value) < np.inf else ""


class RunLog:
    """Appends runs as they end. A run with a new output starts a new file."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._columns: dict[str, None] = {}
        self._stream: BinaryIO | None = None
        self._synced = 0.0

    def _write(self, stream: BinaryIO, cells: Iterable[object]) -> None:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(cells)
        stream.write(line.getvalue().encode())
        stream.flush()
        # A flushed line survives this process. Waiting for the disk too is for slow runs only.
        if time.monotonic() - self._synced > 0.5:
            os.fsync(stream.fileno())
            self._synced = time.monotonic()

    def append(self, values: Mapping[str, float | str], seed: int, error: str) -> None:
        if self._stream is None or not values.keys() <= self._columns.keys():
            self.close()
            self._columns |= dict.fromkeys(values)
            self._store.path.mkdir(exist_ok=True)
            self._stream = self._store.new_path().open("xb")
            self._write(self._stream, [*map(as_text, self._columns), SEED, ERROR])
        cells = [_cell(values.get(name, np.nan)) for name in self._columns]
        self._write(self._stream, [*cells, seed, as_text(" ".join(error.split())[:400])])

    def close(self) -> None:
        if self._stream is not None:
            with self._stream as stream:
                os.fsync(stream.fileno())
            self._stream = None


def without_repeats(runs: pd.DataFrame, stored: pd.DataFrame, inputs: list[str]) -> pd.DataFrame:
    """Drop the runs that are already stored, as when a growing file is added again.

    Replicates may agree by chance, so runs count as repeats only at inputs where every stored
    run comes again.
    """
    if stored.empty or not set(runs.columns) <= set(stored.columns):
        return runs

    def keys(table: pd.DataFrame) -> tuple[pd.Series, pd.MultiIndex]:
        table = table.astype(dict.fromkeys(table.select_dtypes("integer"), float))
        row = pd.util.hash_pandas_object(table[list(runs.columns)], index=False)
        point = pd.util.hash_pandas_object(table[inputs], index=False)
        return point, pd.MultiIndex.from_arrays([row, row.groupby(row).cumcount()])

    (new_point, new), (old_point, old) = keys(runs), keys(stored)
    if new.isin(old).all():
        return runs[:0]
    unmatched = old_point[~old.isin(new)]
    return runs[~(new.isin(old) & ~new_point.isin(unmatched))]
