"""A process adjusted by known boundaries and then by runs (Jackson 2018, sections 5.2.2 to 5.2.11).

f(x) = B f(x) + (f - B f)(x), where B interpolates from the boundaries. The second part is a process
of its own that vanishes on them, and the runs adjust that. So does its nugget. The trend's
coefficients are learnt from the runs alone.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.boundary_geometry import Geometry, project
from hmwidgets.emulate.kernels import Kernel, coordinates, kernel_named
from hmwidgets.emulate.process import Process, same_point
from hmwidgets.emulate.protocol import Emulator, Prediction
from hmwidgets.emulate.trend import regressors
from hmwidgets.emulate.warp import Warp

_ROUNDING = 1e-15


class Values(Protocol):
    """Outputs on a boundary, in their own units: from a function, or from emulators of one."""

    @property
    def cost(self) -> float: ...

    def select(self, columns: Ints) -> Values: ...

    def predict(self, x: Floats) -> Prediction: ...


@dataclass(frozen=True)
class Remainder(Process):
    """f - B f, divided by its prior sd so that it is an ordinary process.

    The correlation is a product of one factor per input that a boundary fixes and one for the rest.
    """

    places: Floats = field(kw_only=True)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.places)

    @cached_property
    def free(self) -> Ints:
        """The active inputs that no boundary fixes."""
        return np.setdiff1d(np.flatnonzero(self.rates), self.geometry.axes)

    @property
    def shape(self) -> Kernel:
        return kernel_named(self.kernel, self.power)

    def coordinates(self, values: Floats, axes: Ints) -> Floats:
        """Return values of these inputs as the correlation sees them."""
        local = (values - self.centre[axes]) / self.extent[axes]
        return coordinates(local, self.bends[axes], self.rates[axes])

    def along(self, axis: int, a: Floats, b: Floats) -> Floats:
        """Return one input's factor of the prior correlation, elementwise."""
        z_a, z_b = (self.coordinates(np.reshape(v, (-1, 1)), np.array([axis])) for v in (a, b))
        gap = z_a.reshape(np.shape(a)) - z_b.reshape(np.shape(b))
        return self.shape.correlation(np.zeros((1, 1)), gap.reshape(-1, 1)).reshape(gap.shape)

    def sd(self, x: Floats) -> Floats:
        """Return the share of the prior sd that the boundaries leave."""
        factors = self.geometry.factors(self.along, x, x)
        return np.sqrt(np.maximum(factors, _ROUNDING).prod(axis=0))

    def rounding(self, x: Floats) -> Floats:
        """Return the relative error of the variance: near a boundary it is a small difference."""
        factors = self.geometry.factors(self.along, x, x)
        return (_ROUNDING / np.maximum(factors, _ROUNDING)).sum(axis=0)

    def weights(self, x: Floats) -> Floats:
        """Return the weight of f at each projection of each point."""
        return self.geometry.weights(self.along, x)

    def trend(self, x: Floats) -> Floats:
        """Return what the boundaries leave of the trend's regressors."""
        left = regressors((x - self.centre) / self.extent, self.terms)
        for weight, place in zip(self.weights(x).T, self.geometry.projections[1], strict=True):
            there = regressors((project(x, place) - self.centre) / self.extent, self.terms)
            left = left - weight[:, None] * there
        return left

    def _features(self, x: Floats) -> tuple[Floats, Floats]:
        return x, self.trend(x) / self.sd(x)[:, None]

    def _correlation(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        z_a, z_b = (self.coordinates(x[:, self.free], self.free) for x in (a, b))
        result = self.shape.correlation(z_a, z_b, out)
        result *= self.geometry.factor(self.along, a[:, None], b)
        result /= np.outer(self.sd(a), self.sd(b))
        return result

    @cached_property
    def _adjustment(self) -> Any:
        # Single precision would lose the distance to a boundary.
        return self._adjust()


def on_boundaries(
    geometry: Geometry, sources: tuple[Values, ...], mix: Floats, x: Floats
) -> Floats:
    """Return the value and the sd of outputs @ ``mix`` at each projection: (2, points, those)."""
    source, places = geometry.projections
    result = np.empty((2, len(x), len(source)))
    for k in np.unique(source):
        mine = np.flatnonzero(source == k)
        mean, variance = sources[k].predict(np.concatenate([project(x, p) for p in places[mine]]))
        both = np.array([mean @ mix, np.sqrt(variance) @ np.abs(mix)])
        result[:, :, mine] = both.reshape(2, len(mine), len(x)).transpose(0, 2, 1)
    return result


def latent_values(warp: Warp, known: Floats) -> Floats:
    """Return the result of ``on_boundaries`` on the latent scale."""
    return np.array([warp.forward(known[0]), warp.slope(known[0]) * known[1]])


def interpolated(weights: Floats, latent: Floats) -> Prediction:
    """Return B f, and the most that its variance can be given that of the boundaries' values."""
    return Prediction((weights * latent[0]).sum(1), (np.abs(weights) * latent[1]).sum(1) ** 2)


@dataclass(frozen=True)
class BoundaryProcess:
    """Emulates ``warp`` of outputs @ ``mix``. ``sources`` give those outputs on each boundary."""

    remainder: Remainder
    sources: tuple[Values, ...]
    mix: Floats
    warp: Warp

    @property
    def cost(self) -> float:
        source = self.remainder.geometry.projections[0]
        return 3 * self.remainder.cost + sum(self.sources[k].cost for k in source)

    def _interpolated(self, x: Floats) -> Prediction:
        known = on_boundaries(self.remainder.geometry, self.sources, self.mix, x)
        return interpolated(self.remainder.weights(x), latent_values(self.warp, known))

    def predict(self, x: Floats) -> Prediction:
        known, left = self._interpolated(x), self.remainder.predict(x)
        sd = self.remainder.sd(x)[:, None]
        mean = known.mean[:, None] + sd * left.mean
        return Prediction(mean, known.variance[:, None] + sd**2 * left.variance)

    def covariance(self, a: Floats, b: Floats, output: int = 0) -> Floats:
        left = self.remainder.covariance(a, b) * np.outer(*map(self.remainder.sd, (a, b)))
        return left + same_point(a, b) * self._interpolated(a).variance[:, None]


@dataclass(frozen=True)
class Sum:
    """An output that is a sum of independent parts, each known on boundaries of its own."""

    parts: tuple[Emulator, ...]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def predict(self, x: Floats) -> Prediction:
        return Prediction(*np.sum([part.predict(x) for part in self.parts], axis=0))

    def covariance(self, a: Floats, b: Floats, output: int = 0) -> Floats:
        return np.sum([part.covariance(a, b, 0) for part in self.parts], axis=0)
