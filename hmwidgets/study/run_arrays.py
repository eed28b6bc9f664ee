"""A study's runs as the numerics take them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate.assembly import FEWEST_RUNS
from hmwidgets.emulate.protocol import Training
from hmwidgets.errors import InputError, listed
from hmwidgets.match.region import contains
from hmwidgets.problem.inputs import outside_cube
from hmwidgets.study.barriers import constraint_cuts
from hmwidgets.study.definition import Definition
from hmwidgets.study.judgements import Judgements


class RunArrays(NamedTuple):
    """A study's runs on the unit cube, with the wave that each belongs to."""

    x: Floats
    outputs: pd.DataFrame
    wave: Floats

    @classmethod
    def of(cls, waves: list[pd.DataFrame], definition: Definition) -> RunArrays:
        """Join each wave's runs, in an order that does not depend on how they arrived."""
        inputs, table = definition.inputs, pd.concat(waves, ignore_index=True)
        if missing := [name for name in inputs.names if name not in table]:
            raise InputError(f"The study's runs have no values for the input {listed(missing)}.")
        others = set(table.columns) - {*inputs.all_names, *definition.targets.names}
        names = definition.targets.names + sorted(n for n in others if not n.startswith("hmw:"))
        x, y = inputs.to_unit(inputs.numbers_of(table)), table.reindex(columns=names)
        wave = np.repeat(np.arange(1, len(waves) + 1), [len(runs) for runs in waves])
        order = np.lexsort([*y.to_numpy().T[:20], *x.T, wave])
        order = order[np.isfinite(x[order]).all(axis=1)]
        return cls(x[order], y.iloc[order].reset_index(drop=True), wave[order])

    def matching(self, definition: Definition, judgements: Judgements) -> Mask:
        """Return which runs, inside the ranges and constraints, meet every target that counts."""
        counted = judgements.counted(definition.targets)
        met = definition.targets.goals.select(counted).met(self.outputs.to_numpy()[:, counted])
        allowed = contains(list(constraint_cuts(definition).values()), self.x)
        return met.all(axis=1) & allowed & ~outside_cube(self.x).any(axis=1)

    def failed(self, counted: list[str]) -> Mask:
        """Return which runs lack a counted output. One that the whole wave lacks is excused."""
        known = self.outputs[counted].notna()
        recorded = known.groupby(self.wave).transform("any")
        return ((recorded & ~known).any(axis=1) | self.outputs.isna().all(axis=1)).to_numpy()

    def emulable(self, number: int, counted: list[str]) -> list[str]:
        """Return the outputs that have enough values by wave ``number``; one must be counted."""
        rows = self.wave <= number
        distinct = Training.of(self.x[rows], self.outputs.to_numpy()[rows]).distinct()
        counts = pd.Series(distinct, self.outputs.columns)
        if counts[counted].max() < FEWEST_RUNS:
            raise InputError(
                f"An emulator needs values at {FEWEST_RUNS} or more different inputs, but "
                f"{listed(counted)} have at most {counts[counted].max()}. Add more runs."
            )
        return list(counts.index[counts >= FEWEST_RUNS])
