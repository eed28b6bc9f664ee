"""Read the candidate experiments: their outputs at plausible points, and a value for each."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, listed, suggestion
from hmwidgets.experiments.setting import Design, Sample, require_number
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.table import Source, Table

MOST_CANDIDATES = 5000
MOST_POINTS = 200_000
MOST_CELLS = 20_000_000


def key(name: object) -> str:
    """Return a name as tables spell it."""
    return str(name).strip()


def as_list(names: Any) -> list[Any]:
    """Return one name, or several, as a list."""
    return [names] if np.isscalar(names) else list(names)


def require_size(points: int, candidates: int, copies: int = 1) -> None:
    """Refuse a problem that is past the limits."""
    cells = points * candidates * copies
    if points > MOST_POINTS or candidates > MOST_CANDIDATES or cells > MOST_CELLS:
        raise InputError(
            f"{points:,} points and {candidates:,} candidates are too many. The limits are "
            f"{MOST_POINTS:,} points, {MOST_CANDIDATES:,} candidates and {MOST_CELLS:,} values."
        )


def _filled(table: Table, names: list[str], what: str) -> Floats:
    """Return columns as the rows of an array, refusing a gap."""
    table.require(names, "the candidate ")
    values = np.ascontiguousarray(table.numbers(names).T)
    if not np.isfinite(values).all():
        gaps = ~np.isfinite(values)
        faulty = np.flatnonzero(gaps.any(axis=1))
        raise InputError(
            f"{table.at(int(gaps[faulty[0]].argmax()))}: {what} is missing or infinite for the "
            f"candidate {listed(names[c] for c in faulty)}. Fill it in, or leave out those rows "
            "or that candidate."
        )
    return values


def _read_points(
    table: Table, points: Source | None, inputs: Source | None
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return the points' columns in their own units, and the inputs on their scales."""
    ranges = None if inputs is None else Inputs.read(inputs)
    own = table if points is None else Table.read(points, "points", ranges.names if ranges else [])
    if len(own.cells) != len(table.cells):
        raise InputError(
            f"There are {len(own.cells):,} points but {len(table.cells):,} rows of outputs. "
            "Give them row for row."
        )
    names = [] if points is None else [name for name in own.cells if own.is_numeric(name)]
    columns, scaled = dict(zip(names, own.numbers(names).T, strict=True)), {}
    if ranges:
        values = ranges.values_in(own)
        ranges.require_on_scale(own, x := ranges.to_unit(values))
        columns |= dict(zip(ranges.names, values.T, strict=True))
        columns |= {name: np.full(len(x), value) for name, value in ranges.fixed.items()}
        scaled = dict(zip(ranges.names, x.T, strict=True))
    return columns, scaled


def _is_table(source: object) -> bool:
    return isinstance(source, pd.DataFrame | str | os.PathLike)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The experiments to choose from. With a control variable, each setting is a candidate.

    ``experiments`` then has each candidate's name without its setting, and ``control`` the setting.
    """

    names: list[Any]
    samples: list[Sample]
    inputs: list[str]
    experiments: list[str]
    control: Floats | None = None
    origin: str = "a table"

    @classmethod
    def read(
        cls,
        outputs: Any,
        *,
        points: Source | None = None,
        inputs: Source | None = None,
        candidates: Sequence[Any] | None = None,
        emulator_sd: Any = None,
    ) -> Candidates:
        """Read a table; a list of them, for drawn simulators; or {control setting: either}."""
        given: dict[str, Any] = {"points": points, "inputs": inputs, "candidates": candidates}
        if isinstance(outputs, Mapping) and any(
            _is_table(v) or (isinstance(v, list) and any(map(_is_table, v)))
            for v in outputs.values()
        ):
            if emulator_sd is not None and list(emulator_sd) != list(outputs):
                raise InputError("emulator_sd needs a table for each setting, like the outputs.")
            sds = emulator_sd or {}
            return cls.at_settings(
                {at: cls.read(one, emulator_sd=sds.get(at), **given) for at, one in outputs.items()}
            )
        several = isinstance(outputs, list) and any(map(_is_table, outputs))
        first = cls._of_table(outputs[0] if several else outputs, emulator_sd, **given)
        rest = outputs[1:] if several else []
        require_size(first.size, len(first.names), 1 + len(rest))
        given["candidates"] = first.names
        samples = first.samples + [cls._of_table(one, None, **given).samples[0] for one in rest]
        if any(sample.size != first.size for sample in samples):
            raise InputError("Each drawn simulator needs outputs at the same points.")
        return replace(first, samples=samples)

    @classmethod
    def _of_table(
        cls,
        outputs: Source,
        emulator_sd: Source | None,
        points: Source | None,
        inputs: Source | None,
        candidates: Sequence[Any] | None,
    ) -> Candidates:
        wanted = [] if candidates is None else as_list(candidates)
        table = Table.read(outputs, "outputs", [key(name) for name in wanted])
        table.require_rows(MOST_POINTS)
        if len(table.cells) < 2:
            raise InputError(f"{table.source} has 1 row. It needs one for each of many points.")
        columns, scaled = _read_points(table, points, inputs)
        input_names, others = (
            list(columns),
            [name for name in table.cells.columns.tolist() if name not in columns],
        )
        if candidates is None:
            labels = {key(c): c for c in getattr(outputs, "columns", pd.Index([])).tolist()}
            wanted = [labels.get(name, name) for name in others]
        keys = [key(name) for name in wanted]
        if not keys or len(set(keys)) < len(keys):
            raise InputError(f"{table.source} needs at least one candidate, and each only once.")
        require_size(len(table.cells), len(keys))
        values, variance = _filled(table, keys, "the output"), None
        spare = [name for name in sorted(set(others) - set(keys)) if table.is_numeric(name)]
        if spare:
            columns |= dict(zip(spare, table.numbers(spare).T, strict=True))
        if emulator_sd is not None:
            variance = _filled(Table.read(emulator_sd, "emulator sd", keys), keys, "the sd") ** 2
            if variance.shape != values.shape:
                raise InputError("emulator_sd needs a row for each row of the outputs.")
        sample = Sample(values, variance, columns | dict(zip(keys, values, strict=True)), scaled)
        return cls(wanted, [sample], input_names, keys)

    @classmethod
    def at_settings(cls, parts: Mapping[float, Candidates]) -> Candidates:
        """Join the candidates of each setting of a control variable (7.4.9)."""
        for setting in parts:
            require_number("A setting of the control variable", setting)
        first = next(iter(parts.values()))
        if len({(part.size, len(part.samples)) for part in parts.values()}) > 1:
            raise InputError("Each setting of the control needs outputs at the same points.")
        pairs = [(name, at) for at, part in parts.items() for name in part.experiments]
        names, samples = [f"{name} @ {at:.12g}" for name, at in pairs], []
        require_size(first.size, len(names), len(first.samples))
        for same in zip(*(part.samples for part in parts.values()), strict=True):
            outputs = np.vstack([sample.outputs for sample in same])
            variances = [sample.variance for sample in same if sample.variance is not None]
            columns = {name: same[0].columns[name] for name in first.inputs}
            columns |= dict(zip(names, outputs, strict=True))
            variance = np.vstack(variances) if variances else None
            samples.append(Sample(outputs, variance, columns, same[0].scaled))
        control = np.array([at for _, at in pairs], float)
        return cls(names, samples, first.inputs, [name for name, _ in pairs], control)

    @property
    def size(self) -> int:
        """The number of points."""
        return self.samples[0].size

    @cached_property
    def places(self) -> dict[str, int]:
        return {key(name): k for k, name in enumerate(self.names)}

    def positions(self, names: Any) -> list[int]:
        """Return where each named candidate stands."""
        keys = [key(name) for name in as_list(names)]
        for name in keys:
            if name not in self.places:
                raise InputError(f"There is no candidate {name!r}.{suggestion(name, self.places)}")
        return [self.places[name] for name in keys]

    def design(self, names: Any) -> Design:
        """Return the design of these names, or of {name: how many times}."""
        if isinstance(names, Mapping):
            names = [name for name, times in names.items() for _ in range(times)]
        return tuple(sorted(self.positions(names)))

    def each(self, what: str, given: Any, default: Any = None) -> list[Any]:
        """Return a value per candidate from one value, a list, {name: value} or a function."""
        if callable(given):
            return [given(name) for name in self.names]
        if not isinstance(given, Mapping | pd.Series):
            values = [given] * len(self.names) if np.ndim(given) == 0 else list(given)
            if len(values) != len(self.names):
                raise InputError(
                    f"{what} has {len(values)} values for {len(self.names)} candidates. "
                    "Give one value, or one for each candidate by name."
                )
            return values
        by_name = {key(name): value for name, value in given.items()}
        if len(by_name) < len(given):
            raise InputError(f"{what} names a candidate twice. Give each one value.")
        if default is not None:  # a misspelt name would otherwise get the default unnoticed
            known = {*self.places, *self.experiments, *self.samples[0].columns}
            self.positions([name for name in by_name if name not in known])
        names = zip(self.places, self.experiments, strict=True)
        return [by_name.get(name, by_name.get(plain, default)) for name, plain in names]

    def numbers(self, what: str, given: Any, default: float | None = None) -> Floats:
        """Return a number, 0 or more, for each candidate."""
        values = self.each(what, given, default)
        for name, value in zip(self.names, values, strict=True):
            if not isinstance(value, float | int | Real) or not 0 <= float(value) < np.inf:
                absent = value is None or value != value
                found = (
                    "missing"
                    if absent
                    else f"{value:g}"
                    if isinstance(value, Real)
                    else repr(value)
                )
                raise InputError(
                    f"The {what} of the candidate {name!r} is {found}; it must be a number, "
                    "0 or more."
                )
        return np.array(values, float)
