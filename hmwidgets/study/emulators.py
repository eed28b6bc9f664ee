"""Emulators on tables in the user's own names and units. They need no study."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.emulate import diagnostics, sensitivity
from hmwidgets.emulate.assembly import FEWEST_RUNS
from hmwidgets.emulate.custom import CustomEmulator
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed, require_choice, require_count
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.runs import MOST_RUNS, outputs_in, unit_inputs
from hmwidgets.problem.table import Source, Table
from hmwidgets.study import boundaries as known_boundaries

_MOST_IN_COVARIANCE = 5000


class Predicted(NamedTuple):
    """Means and standard deviations: a row per point and a column per output."""

    mean: pd.DataFrame
    sd: pd.DataFrame

    @classmethod
    def of(cls, mean: Floats, variance: Floats, index: pd.Index, names: list[str]) -> Predicted:
        """Label arrays, which are used up."""
        sd = np.sqrt(variance, out=variance)
        return cls(*(pd.DataFrame(part, index, names, copy=False) for part in (mean, sd)))


@dataclass(frozen=True, repr=False)
class Emulators:
    """An emulator of each output. ``checked`` holds the outputs that ``held_out`` predicts."""

    inputs: Inputs
    names: list[str]
    members: EmulatorSet
    held_out: Prediction
    checked: Floats
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        table = self.diagnostics[["emulator", "verdict", "reason"]]
        return "\n".join([table.to_string(max_rows=40), *self.notes])

    def _table(self, values: Floats, index: pd.Index | None = None) -> pd.DataFrame:
        return pd.DataFrame(values, index, self.names, copy=False)

    def _checks(self, latent: Prediction, y: Floats) -> pd.DataFrame:
        checks = map(asdict, diagnostics.check(self.members, latent, y))
        table = pd.DataFrame(checks, pd.Index(self.names, name="output"))
        table.insert(0, "emulator", [output.description for output in self.members.outputs])
        return table

    def _runs(self, x: Source, y: Source) -> tuple[Floats, Floats, pd.Index]:
        points, index = self.inputs.points(x)
        table = Table.read(y, "outputs", self.names).named(self.names)
        table.require(self.names, "the output ")
        _require_same_rows(x, y, len(points), len(table.cells))
        return points, outputs_in(table, self.names), index

    def predict(self, points: Source) -> Predicted:
        """Return the mean and the sd of each output at each point."""
        x, index = self.inputs.points(points)
        return Predicted.of(*self.members.predict(x), index, self.names)

    def quantile(self, points: Source, share: float) -> pd.DataFrame:
        """Return the value of each output below which ``share`` of the probability lies."""
        if not 0 < share < 1:
            raise InputError(f"The share is {share!r}; it must lie between 0 and 1.")
        (x, index), members = self.inputs.points(points), self.members
        return self._table(members.in_blocks(x, lambda p: members.quantile(p, share)), index)

    def interval(self, points: Source, level: float = 0.95) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the lower and upper ends of the central predictive interval."""
        return self.quantile(points, (1 - level) / 2), self.quantile(points, (1 + level) / 2)

    def log_density(self, x: Source, y: Source) -> pd.DataFrame:
        """Return the log predictive density of the outputs ``y`` at the inputs ``x``."""
        points, values, index = self._runs(x, y)
        return self._table(self.members.log_density(self.members.latent(points), values), index)

    def covariance(self, points: Source, output: str) -> pd.DataFrame:
        """Return the covariance of one output between the points, in its own units."""
        require_choice("The output", output, self.names)
        x, index = self.inputs.points(points)
        require_count("The number of points", len(x), 1, _MOST_IN_COVARIANCE)
        matrix = self.members.covariance_in_units(x, x, self.names.index(output))
        return pd.DataFrame(matrix, index, index)

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlation between the outputs' errors: none, unless fitted as ``separable``."""
        return self._table(self.members.correlation, pd.Index(self.names))

    @property
    def diagnostics(self) -> pd.DataFrame:
        """A row per output: its error and coverage on runs left out, a verdict and the reason."""
        return self._checks(self.held_out, self.checked)

    def errors(self, x: Source | None = None, y: Source | None = None) -> pd.DataFrame:
        """Return (mean - run) / sd on the emulators' scales: for new runs, or those left out."""
        latent, values, index = self.held_out, self.checked, None
        if x is not None and y is not None:
            points, values, index = self._runs(x, y)
            latent = self.members.latent(points)
        return self._table(diagnostics.standardised_errors(self.members, latent, values), index)

    def validate(self, x: Source, y: Source) -> pd.DataFrame:
        """Return ``diagnostics`` for new runs, with the RMSE and the Mahalanobis distance.

        The distance is that of the first 200 runs, and should be near their number.
        """
        points, values, _ = self._runs(x, y)
        latent = self.members.latent(points)
        squares = self._table((self.members.unwarp(latent).mean - values) ** 2)
        distance = diagnostics.mahalanobis(self.members, points[:200], values[:200])
        return self._checks(latent, values).assign(rmse=squares.mean() ** 0.5, mahalanobis=distance)

    def main_effects(self, steps: int = 21) -> pd.DataFrame:
        """Return each output's mean as one input goes over its range and the others are uniform."""
        require_count("The number of steps", steps, 2, 1000)
        inputs, grid = self.inputs, np.linspace(0, 1, steps)
        values = inputs.from_unit(np.tile(grid[:, None], len(inputs.names)))
        effects = sensitivity.main_effects(self.members, len(inputs.names), grid)
        tables = {
            name: self._table(effect, pd.Index(values[name]))
            for name, effect in zip(inputs.names, effects, strict=True)
        }
        table = pd.concat(tables, names=["input", "value"])
        return table[~table.index.duplicated()]

    def variance_shares(self, *, total: bool = False) -> pd.DataFrame:
        """Return the share of variance due to each input: alone or, in ``total``, with others."""
        shares = sensitivity.variance_shares(self.members, len(self.inputs.names))
        return self._table(shares[total], pd.Index(self.inputs.names, name="input"))


def _require_same_rows(x: Source, y: Source, x_rows: int, y_rows: int) -> None:
    if x_rows != y_rows:
        raise InputError(f"x has {x_rows:,} rows but y has {y_rows:,}. Give both a row per run.")
    labelled = pd.DataFrame | pd.Series
    if isinstance(x, labelled) and isinstance(y, labelled):
        shuffled = not x.index.equals(y.index) and x.index.sort_values().equals(
            y.index.sort_values()
        )
        if shuffled:
            raise InputError("x and y have their rows in different orders. Pass y.loc[x.index].")


def _spanning(table: Table) -> Inputs:
    """Return ranges that just hold the runs."""
    names = list(table.cells.columns)
    values = pd.DataFrame(table.numbers(names)).replace([np.inf, -np.inf], np.nan)
    lower, upper = values.min().fillna(0), values.max().fillna(0)
    upper = upper.where(upper > lower, lower + lower.abs().clip(lower=1))
    return Inputs.read(pd.DataFrame({"name": names, "lower": lower, "upper": upper}))


def fit_emulators(
    x: Source,
    y: Source,
    *,
    inputs: Source | None = None,
    boundaries: Sequence[known_boundaries.Boundary] = (),
    emulator: CustomEmulator | None = None,
    executor: Executor | None = None,
    seed: int = 0,
    **settings: Any,
) -> Emulators:
    """Emulate each column of ``y`` from the columns of ``x``.

    ``inputs`` gives ranges, scales and types. ``emulator`` is the user's own. ``settings`` are the
    fields of ``EmulatorSettings``, such as ``kernel="matern52"``.
    """
    choices, ranges = (
        EmulatorSettings.read(settings),
        None if inputs is None else Inputs.read(inputs),
    )
    known = ranges.names if ranges else []
    given, results = Table.read(x, "inputs", known).named(known), Table.read(y, "outputs", [])
    given.require_rows(MOST_RUNS)
    results.require_rows(MOST_RUNS)
    _require_same_rows(x, y, len(given.cells), len(results.cells))
    ranges, names = ranges or _spanning(given), list(results.cells.columns)
    if not names:
        raise InputError("y has no columns. Give it one for each output.")
    training = Training.of(unit_inputs(given, ranges)[1], outputs_in(results, names))
    if scarce := [n for n, k in zip(names, training.distinct(), strict=True) if k < FEWEST_RUNS]:
        raise InputError(
            f"An emulator needs values at {FEWEST_RUNS} or more different inputs, but "
            f"{listed(scarce)} has fewer. Add runs, or leave it out."
        )
    adjust = known_boundaries.adjuster(boundaries, ranges, names, choices, emulator is not None)
    rng = np.random.default_rng(seed)
    fitted = fit(training, choices, rng, grid=ranges.grid, custom=emulator, executor=executor)
    fitted, notes = adjust(fitted, training)
    notes += diagnostics.design_notes(training.x, ranges.names)
    return Emulators(ranges, names, *fitted, training.y, notes)
