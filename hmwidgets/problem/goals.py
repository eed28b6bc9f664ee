"""Targets as bare arrays, which is how the numerics take them."""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Goals:
    """Observations z, total errors s and cutoffs c. An output matches within z +/- c s.

    ``side`` is 0 for a two-sided target, +1 where z is a lower bound and -1 where it is an upper.
    ``correlation`` is that of the total errors, if they are not independent.
    """

    value: Floats
    sd: Floats
    cutoff: Floats
    side: Floats
    correlation: Floats | None = None

    def select(self, columns: Ints) -> Goals:
        """Return some of the goals."""
        value, sd, cutoff, side = (
            a[columns] for a in (self.value, self.sd, self.cutoff, self.side)
        )
        paired = None if self.correlation is None else self.correlation[columns][:, columns]
        return Goals(value, sd, cutoff, side, paired)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """Return the least and the greatest value that match."""
        reach = self.cutoff * self.sd
        return (
            np.where(self.side < 0, -np.inf, self.value - reach),
            np.where(self.side > 0, np.inf, self.value + reach),
        )

    def miss(self, y: Floats) -> Floats:
        """Return how far outputs are from z, or from the right side of it."""
        gap = self.value - y
        if not self.side.any():
            return np.abs(gap)
        return np.where(self.side == 0, np.abs(gap), np.maximum(self.side * gap, 0))

    def met(self, y: Floats) -> Mask:
        """Return which outputs match. One on the edge does, whatever the rounding; NaN does not."""
        return self.miss(y) <= self.cutoff * self.sd * (1 + 1e-12) + 4e-16 * np.abs(self.value)
