"""The emulators of all of a simulator's outputs, used together."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate import student
from hmwidgets.emulate.protocol import Emulator, Prediction
from hmwidgets.emulate.warp import Warp
from hmwidgets.problem.grid import Grid
from hmwidgets.threads import thread_map


@dataclass(frozen=True)
class Output:
    """Where one output's prediction comes from, and how it is put into the output's units.

    ``inflation`` multiplies the member's variance so that it fits held-out errors. ``seen`` is
    the smallest value, the largest value and the standard deviation over the runs. The product of
    two outputs' ``loadings`` is the correlation of their errors.
    """

    member: int
    column: int
    warp: Warp
    inflation: float
    seen: tuple[float, float, float]
    description: str
    loadings: tuple[float, ...] = ()


@dataclass(frozen=True)
class EmulatorSet:
    """Predicts every output at points on the unit cube."""

    members: tuple[Emulator, ...]
    outputs: tuple[Output, ...]
    grid: Grid = field(default_factory=Grid)

    @property
    def correlation(self) -> Floats:
        loadings = np.array([output.loadings for output in self.outputs])
        matrix: Floats = loadings @ loadings.T
        np.fill_diagonal(matrix, 1.0)
        return matrix

    @property
    def cost(self) -> float:
        return sum(self.members[k].cost for k in {output.member for output in self.outputs})

    @cached_property
    def warps(self) -> Warp:
        """All the outputs' warps as one, for a few rows at a time."""
        return Warp.stacked([output.warp for output in self.outputs])

    def select(self, columns: Ints) -> EmulatorSet:
        """Return the set for some of the outputs. The others are then never computed."""
        return replace(self, outputs=tuple(self.outputs[j] for j in columns))

    def in_blocks(self, x: Floats, use: Callable[[Prediction], Floats]) -> Floats:
        """Return ``use`` of the latent prediction, row for row, without holding all of it."""
        size = int(np.clip(250_000 // len(self.outputs), 256, 8192))
        size = min(size, max(256, int(3e9 // self.cost)))
        first = use(self._latent(x[:0] if len(x) > size else x))
        if len(x) <= size:
            return first
        result = np.empty((len(x), *first.shape[1:]), first.dtype)

        def fill(start: int) -> None:
            result[start : start + size] = use(self._latent(x[start : start + size]))

        thread_map(fill, range(0, len(x), size))
        return result

    def _latent(self, x: Floats) -> Prediction:
        mean, variance = np.empty((2, len(x), len(self.outputs)))
        x = self.grid.features(x)
        member, column = np.array([(o.member, o.column) for o in self.outputs]).T
        for k in np.unique(member) if len(x) else ():
            part, mine = self.members[k].predict(x), np.flatnonzero(member == k)
            if part.mean.shape == mean.shape and np.array_equal(column[mine], range(len(column))):
                mean, variance = part
            else:
                mean[:, mine], variance[:, mine] = (values[:, column[mine]] for values in part)
        variance *= [output.inflation for output in self.outputs]
        return Prediction(mean, np.maximum(variance, 1e-28, out=variance))

    def _both(self, x: Floats, convert: Callable[[Prediction], Prediction]) -> Prediction:
        both = self.in_blocks(x, lambda latent: np.stack(convert(latent), axis=1))
        return Prediction(both[:, 0], both[:, 1])

    def latent(self, x: Floats) -> Prediction:
        """Return means and variances on the warped scales."""
        return self._both(x, lambda latent: latent)

    def predict(self, x: Floats) -> Prediction:
        """Return means and variances in the outputs' own units."""
        return self._both(x, self.unwarp)

    def unwarp(self, latent: Prediction) -> Prediction:
        """Convert a latent prediction to the outputs' own units."""
        mean, variance = np.empty((2, *latent.mean.shape))
        for j, output in enumerate(self.outputs):
            mean[:, j], variance[:, j] = output.warp.moments(*(part[:, j] for part in latent))
        return Prediction(mean, variance)

    def warp(self, y: Floats) -> Floats:
        """Return the latent values of outputs ``y``."""
        return np.column_stack([o.warp.forward(y[:, j]) for j, o in enumerate(self.outputs)])

    def quantile(self, latent: Prediction, share: float) -> Floats:
        """Return the value of each output below which ``share`` of the probability lies."""
        values = student.quantile(share, *latent)
        return np.column_stack([o.warp.inverse(values[:, j]) for j, o in enumerate(self.outputs)])

    def log_density(self, latent: Prediction, y: Floats) -> Floats:
        """Return the log predictive density of outputs ``y``, in their own units."""
        slopes = np.column_stack([o.warp.slope(y[:, j]) for j, o in enumerate(self.outputs)])
        return student.log_density(self.warp(y), *latent) + np.log(slopes)

    def covariance(self, a: Floats, b: Floats, index: int) -> Floats:
        """Return the latent covariance of one output between two sets of points."""
        output, (a, b) = self.outputs[index], map(self.grid.features, (a, b))
        return output.inflation * self.members[output.member].covariance(a, b, output.column)

    def covariance_in_units(self, a: Floats, b: Floats, index: int) -> Floats:
        """Return the latent correlation, rescaled to the output's own standard deviations."""
        one = self.select(np.array([index]))
        gains = [np.sqrt(one.predict(x).variance / one.latent(x).variance) for x in (a, b)]
        return gains[0] * self.covariance(a, b, index) * gains[1].T
