"""Designs made before there is an emulator, from a prior correlation and any known boundaries."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from hmwidgets.arrays import Floats, Ints
from hmwidgets.design.correlations import Correlations
from hmwidgets.design.outlook import variance_design
from hmwidgets.emulate.boundary_geometry import Geometry
from hmwidgets.emulate.kernels import GAUSSIAN

_STEPS = 257


def typical_length(d: int) -> float:
    """Return the length at which two random points of the cube have a correlation of about 0.06."""
    return 0.25 * float(np.sqrt(d))


@dataclass(frozen=True)
class Prior:
    """Unit variance and the correlation exp(-(distance / length)^2), adjusted by boundaries."""

    length: float
    places: Floats

    def _along(self, axis: int, a: Floats, b: Floats) -> Floats:
        return np.exp(-(((a - b) / self.length) ** 2))

    def _factor(self, a: Floats, b: Floats) -> Floats:
        if len(self.places) == 0:
            return np.ones(a.shape[:-1])
        return Geometry(self.places).factor(self._along, a, b)

    def variance(self, x: Floats) -> Floats:
        return np.maximum(self._factor(x, x), 1e-12)

    def covariance(self, a: Floats, b: Floats) -> Floats:
        free = np.isnan(self.places).all(axis=0)
        rest = GAUSSIAN.correlation(a[:, free] / self.length, b[:, free] / self.length)
        return rest * self._factor(a[:, None], b)

    def choose(self, method: str, candidates: Floats, points: Floats, n: int, fixed: int) -> Ints:
        """Choose a design as ``variance_design`` does (Jackson 2018, sections 2.5.8 and 5.3)."""
        x = np.concatenate([candidates, points])
        one, variance = Correlations([self.covariance], np.zeros(1, np.intp)), self.variance(x)
        return variance_design(method, one, x, variance[:, None], len(candidates), n, fixed)

    def warp(self, design: Floats) -> Floats:
        """Move an even design so that each input's density follows the variance (5.3.81).

        Each input keeps its order, so a Latin hypercube stays one in the warped strata.
        """
        grid, warped = np.linspace(0, 1, _STEPS), design.copy()
        for axis in Geometry(self.places).axes:
            along = np.repeat(design[None, :200], _STEPS, axis=0)
            along[..., axis] = grid[:, None]
            area = cumulative_trapezoid(self.variance(along).mean(axis=1), grid, initial=0)
            warped[:, axis] = np.interp(design[:, axis], area / area[-1], grid)
        return warped
