"""Known boundaries in the user's own names and units (Jackson 2018, chapter 5)."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.assembly import Fitted
from hmwidgets.emulate.boundary_checks import Known, Objection, disagreements
from hmwidgets.emulate.boundary_fit import adjust
from hmwidgets.emulate.boundary_geometry import project
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed
from hmwidgets.problem.inputs import Inputs
from hmwidgets.study.boundary_places import (
    Where,
    in_features,
    label,
    places_of,
    points_table,
    require_process,
)

_PROBES = 200
# Emulators predict in threads, for which the user's function need not be ready.
_one_at_a_time = threading.RLock()


class Boundary:
    """``function(points)`` gives outputs wherever the ``input`` has this ``value``.

    Give lists of inputs and values for a boundary that fixes several. ``points`` is a DataFrame of
    all inputs. The result has a row per point, and a named column for each output that it knows.
    """

    def __init__(
        self,
        input: str | Sequence[str],
        value: float | Sequence[float],
        function: Callable[[pd.DataFrame], Any],
    ) -> None:
        names, values = (np.atleast_1d(np.array(part, object)).tolist() for part in (input, value))
        if not names or len(names) != len(values) or len(set(map(str, names))) < len(names):
            raise InputError(
                f"A boundary needs one value for each of its inputs, each named once, "
                f"but it has the inputs {input!r} and the values {value!r}."
            )
        if not all(isinstance(v, Real) and np.isfinite(float(v)) for v in values):
            raise InputError(f"The boundary's value is {value!r}; it must be a finite number.")
        if not callable(function):
            raise InputError(f"A boundary needs a function of a table of points, not {function!r}.")
        self.where = {str(name): float(v) for name, v in zip(names, values, strict=True)}
        self.function = function

    def __repr__(self) -> str:
        return f"Boundary({label(self.where)})"


def as_boundaries(given: Boundary | Sequence[Boundary]) -> list[Boundary]:
    """Accept one boundary or several, and nothing else."""
    boundaries = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(boundary, Boundary) for boundary in boundaries):
        raise InputError("boundaries must be a list of hm.Boundary(input, value, function).")
    return [boundary for boundary in boundaries if isinstance(boundary, Boundary)]


def _as_table(result: Any, names: list[str], count: int) -> pd.DataFrame:
    if isinstance(result, Mapping):
        return pd.DataFrame({k: np.broadcast_to(np.asarray(v), count) for k, v in result.items()})
    if isinstance(result, pd.Series) and result.name in names:
        result = result.to_frame()
    if isinstance(result, pd.DataFrame):
        return result
    values = np.asarray(result) if np.ndim(result) else np.full((count, len(names)), result)
    if values.shape not in ((count, len(names)), (count * len(names),)[: len(names) == 1]):
        raise ValueError(f"an array of shape {values.shape} does not say which outputs it holds")
    return pd.DataFrame(values.reshape(count, -1), columns=names)


def evaluate(boundary: Boundary, points: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return what a boundary's function gives. Unnamed results must be all of ``names``."""
    start = f"The function of the boundary {label(boundary.where)}"
    try:
        with _one_at_a_time:
            result = boundary.function(points.copy())
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{start} failed on a DataFrame of points: {error!r}") from error
    try:
        table = _as_table(result, names, len(points)).rename(columns=str).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{start} must return a named column per output: {error}.") from error
    if len(table) != len(points) or table.columns.has_duplicates:
        raise InputError(f"{start} must return one row per point and one column per output.")
    table = table.reset_index(drop=True).dropna(axis="columns", how="all")
    if not set(names) & set(table.columns):
        raise InputError(f"{start} gives {listed(table.columns)}, but none of {listed(names)}.")
    if len(faults := np.argwhere(~np.isfinite(table.to_numpy()))):
        row, column = faults[0]
        raise InputError(
            f"{start} has no finite {table.columns[column]!r} at {points.iloc[row].to_dict()}. "
            "It must give one all over the boundary."
        )
    return table


@dataclass(frozen=True)
class _Exact:
    """Some of the outputs of a boundary's function, which is given the bytes of the points."""

    outputs: Callable[[bytes], pd.DataFrame]
    names: list[str]
    cost: float = 1e3

    def select(self, columns: Ints) -> _Exact:
        return replace(self, names=[self.names[j] for j in columns])

    def predict(self, x: Floats) -> Prediction:
        table = self.outputs(np.asarray(x, float).tobytes())
        if missing := [name for name in self.names if name not in table]:
            raise InputError(f"A boundary's function gives {listed(missing)} only at some points.")
        return Prediction(table[self.names].to_numpy(), np.zeros((len(x), len(self.names))))


def _from_features(features: Floats, inputs: Inputs) -> Floats:
    """Undo ``Grid.features``."""
    x, start = features[:, : len(inputs.names)].copy(), len(inputs.names)
    for cells in inputs.grid.axes:
        if not cells.ordered:
            columns = [cells.axis, *range(start, start := start + len(cells.centres) - 2)]
            level = features[:, columns] @ np.arange(1, len(cells.centres))
            x[:, cells.axis] = cells.centres[level.astype(int)]
    return x


def exactly_known(boundaries: list[Boundary], inputs: Inputs, names: list[str]) -> list[Known]:
    """Return boundaries that call their functions. They must agree where they meet."""
    wheres = [boundary.where for boundary in boundaries]
    places = in_features(places_of(wheres, inputs), inputs)
    probes = inputs.grid.features(np.random.default_rng(0).random((_PROBES, len(inputs.names))))

    def one(boundary: Boundary, place: Floats) -> Known:
        # Each output's emulator asks in turn about the same points.
        @lru_cache(maxsize=4)
        def outputs(points: bytes) -> pd.DataFrame:
            x = _from_features(np.frombuffer(points).reshape(-1, len(place)), inputs)
            return evaluate(boundary, points_table(x, wheres, inputs), names)

        given = np.flatnonzero(np.isin(names, outputs(project(probes, place).tobytes()).columns))
        return Known(place, given, _Exact(outputs, [names[j] for j in given]))

    known = [one(*pair) for pair in zip(boundaries, places, strict=True)]
    for first, second, j, *values in disagreements(known, probes):
        raise InputError(
            f"The boundaries {label(wheres[first])} and {label(wheres[second])} contradict each "
            f"other where they meet: {names[j]!r} is {values[0]:.6g} by one and {values[1]:.6g} by "
            "the other. Correct one, or leave it out."
        )
    return known


def objection_text(objection: Objection, wheres: Sequence[Where], names: list[str]) -> str:
    """Say which boundary is not used for which output, and why."""
    return (
        f"The boundary {label(wheres[objection.boundary])} cannot be used for "
        f"{names[objection.output]!r}: {objection.reason}. Check it against the simulator."
    )


def adjuster(
    given: Sequence[Boundary],
    inputs: Inputs,
    names: list[str],
    settings: EmulatorSettings,
    own_emulator: bool,
) -> Callable[[Fitted, Training], tuple[Fitted, list[str]]]:
    """Check boundaries now, and return what adjusts a fit by them and notes any that it doubts."""
    boundaries = as_boundaries(given)
    if not boundaries:
        return lambda fitted, training: (fitted, [])
    require_process(settings, own_emulator)
    known, wheres = exactly_known(boundaries, inputs, names), [b.where for b in boundaries]

    def adjusted(fitted: Fitted, training: Training) -> tuple[Fitted, list[str]]:
        fitted, objections = adjust(fitted, training, settings, known)
        notes = [objection_text(objection, wheres, names) for objection in objections]
        for objection, note in zip(objections, notes, strict=True):
            if objection.certain:
                raise InputError(note)
            warnings.warn(note, stacklevel=3)
        return fitted, notes

    return adjusted
