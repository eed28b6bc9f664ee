"""Inputs that take only some values, as cells of the unit cube."""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats


@dataclass(frozen=True)
class Cells:
    """One input's cells: the ``edges`` between them, and the point that stands for each."""

    axis: int
    edges: Floats
    centres: Floats
    ordered: bool


@dataclass(frozen=True)
class Grid:
    """The cells of every integer, switch and category."""

    axes: tuple[Cells, ...] = ()

    def snap(self, x: Floats) -> Floats:
        """Move each point to the centre of its cell. Values outside the cube stay."""
        x = x.copy() if self.axes else x
        for cells in self.axes:
            along = x[:, cells.axis]
            inside = np.abs(along - 0.5) <= 0.5
            along[inside] = cells.centres[np.searchsorted(cells.edges, along[inside], "right")]
        return x

    def features(self, x: Floats) -> Floats:
        """Return what emulators see. Categories have no order, so each gets an indicator.

        A category's second indicator takes its place; the later ones follow the inputs.
        """
        x, extra = self.snap(x), []
        for cells in self.axes:
            if not cells.ordered:
                indicators = x[:, [cells.axis]] == cells.centres[1:]
                x[:, cells.axis] = indicators[:, 0]
                extra.append(indicators[:, 1:])
        return np.hstack([x, *extra]) if extra else x
