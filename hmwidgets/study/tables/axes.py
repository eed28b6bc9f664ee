"""Axes that run from 0 to 1 on an input's own scale, labelled in the user's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.problem.inputs import Inputs

STEPS = 960
_MARGIN = 0.06


@dataclass(frozen=True, eq=False)
class Axis:
    """``values`` are the user's values at ``STEPS`` + 1 evenly spaced positions."""

    name: str
    values: Floats
    log: bool = False

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in "fiu"

    def at(self, position: float) -> float | str:
        """Return the value at a position."""
        if not self.numeric:
            return str(self.values[round(position * STEPS)])
        return float(np.interp(position * STEPS, np.arange(STEPS + 1), self.values))

    def position(self, values: Floats) -> Floats:
        """Return where values lie. One that fills a stretch of the axis lies at its middle."""
        distinct, which = np.unique(self.values, return_inverse=True)
        middles = np.bincount(which, np.linspace(0, 1, STEPS + 1)) / np.bincount(which)
        if not self.numeric:
            return middles[np.searchsorted(distinct, values)]
        return np.asarray(np.interp(values, distinct, middles))

    def _round_values(self, most: int) -> Floats:
        low, high = self.at(_MARGIN), self.at(1 - _MARGIN)
        distinct = np.unique(self.values)
        if isinstance(low, str) or isinstance(high, str) or len(distinct) <= most:
            return distinct[:: -(-len(distinct) // max(most, 4))]
        if self.log and high > 4 * low:
            powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
            choices = [np.outer(powers, within).ravel() for within in ((1, 2, 5), (1, 3), (1,))]
            choices += [powers[::step] for step in (2, 3, 5, 10, 25, 100)]
        else:
            steps = 10 ** np.floor(np.log10((high - low) / 10)) * np.array([1, 2, 5, 10, 20, 50])
            steps = steps if (distinct % 1).any() else np.maximum(steps, 1)
            choices = [np.arange(np.ceil(low / s), high / s + 1) * s + 0.0 for s in steps]
        inside = [choice[(choice >= low) & (choice <= high)] for choice in choices]
        return next((choice for choice in inside if len(choice) <= most), inside[-1])

    def ticks(self, most: int) -> dict[float, str]:
        """Return the positions and labels of at most about ``most`` round values."""
        values = self._round_values(most)
        labels = [f"{value:.10g}" if self.numeric else str(value) for value in values]
        return dict(zip(self.position(values).tolist(), labels, strict=True))


def input_axes(inputs: Inputs, names: list[str], lower: Floats, upper: Floats) -> list[Axis]:
    """Return the named inputs' axes, between limits on the unit cube."""
    columns = pd.Index(inputs.names).get_indexer(pd.Index(names))
    x = np.full((STEPS + 1, len(inputs.names)), 0.5)
    x[:, columns] = np.linspace(lower, upper, STEPS + 1)
    table = inputs.from_unit(x)
    return [
        Axis(name, table[name].to_numpy(), inputs.scales[column] == "log")
        for name, column in zip(names, columns, strict=True)
    ]


def linear_axis(name: str, lower: float, upper: float) -> Axis:
    """Return an axis with evenly spaced values."""
    return Axis(name, np.linspace(lower, upper, STEPS + 1))
