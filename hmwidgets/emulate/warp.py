"""Strictly increasing maps from an output to the latent scale on which it is emulated.

A warp is a sum, with weights that are not negative, of a straight line and of bends
asinh((y - centre) / width). A bend centred outside the runs is a logarithm; one centred among them
spreads out a spike of near-equal values. The weights are fitted by maximum likelihood, which is a
convex problem, so an output that needs no warp gets the line alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from scipy.optimize import nnls

from hmwidgets.arrays import Floats

LOGARITHMS = 8
"""A family's first bends are logarithms, half centred below the runs and half above."""

_TABLE_KNOTS = 1024
_CENTRAL, _OUTER = 0.4, np.sqrt(3.0)


@dataclass(frozen=True)
class Warp:
    """The map y -> latent. It acts on u = (y - origin) / span, in which the runs fill [0, 1].

    ``weights`` has the line's weight, then one per bend. Beyond ``ends`` the map goes straight on.
    """

    origin: float
    span: float
    centres: Floats
    widths: Floats
    weights: Floats
    ends: tuple[float, float] = (-1.0, 2.0)

    @classmethod
    def line(cls, origin: float = 0.0, span: float = 1.0) -> Warp:
        """Return the warp that only changes units."""
        return cls(origin, span, np.empty(0), np.empty(0), np.ones(1))

    @classmethod
    def spanning(cls, y: Floats) -> Warp:
        """Return the line that maps the range of ``y`` to [0, 1]."""
        return cls.line(float(y.min()), float(np.ptp(y)) or float(np.abs(y).max()) or 1.0)

    @classmethod
    def family(cls, y: Floats) -> Warp:
        """Return the line, holding at weight zero each bend that the runs ``y`` could support."""
        line = cls.spanning(y)
        u = np.unique(line.unit(y))
        if len(u) < 8:
            return line
        # A logarithm centred right beside the extreme run would have unbounded likelihood.
        step = max(3, len(u) // 25)
        below = -np.geomspace(np.clip(u[step], 1e-9, 0.25), 1.5, LOGARITHMS // 2)
        above = 1 + np.geomspace(np.clip(1 - u[-1 - step], 1e-9, 0.25), 1.5, LOGARITHMS // 2)
        zero = -line.origin / line.span
        for side, gap in ((below, -zero), (above, zero - 1)):
            if 1e-12 < gap < 10:
                side[np.argmin(np.abs(np.log(np.abs(side - (side > 0)) / gap)))] = zero
        outside = np.concatenate([below, above])
        edges = np.quantile(u, np.linspace(0, 1, 2 * min(len(u) // 20, 7) + 1))
        centres = np.concatenate([outside, edges[1::2]])
        nearer_edge = np.minimum(edges[2::2] - edges[1::2], edges[1::2] - edges[:-1:2])
        widths = np.concatenate([1e-3 * np.abs(outside - (outside > 0)), nearer_edge + 1e-9])
        return replace(line, centres=centres, widths=widths, weights=np.eye(len(centres) + 1)[0])

    @classmethod
    def stacked(cls, warps: Sequence[Warp]) -> Warp:
        """Return a warp whose ``forward`` and ``slope`` take a column for each of these."""
        most = max(len(warp.centres) for warp in warps)
        centres, widths, weights = np.ones((3, len(warps), most + 1)) * [[[0.5]], [[1]], [[0]]]
        for j, warp in enumerate(warps):
            n = len(warp.centres)
            centres[j, :n], widths[j, :n] = warp.centres, warp.widths
            weights[j, : n + 1] = warp.weights
        rest: Any = np.array([(warp.origin, warp.span, *warp.ends) for warp in warps]).T
        return cls(rest[0], rest[1], centres[:, :most], widths[:, :most], weights, rest[2:])

    def weighted(self, weights: Floats) -> Warp:
        """Return the member of this family with these first weights, less its unused bends."""
        weights = np.pad(weights, (0, len(self.weights) - len(weights)))
        used = weights[1:] > 1e-6 * weights.max()
        centres = self.centres[used]
        # Stop short of the pole of each logarithm.
        low = 0.8 * centres[centres < 0].max(initial=-1.25)
        high = 1 + 0.8 * (centres[centres > 1].min(initial=2.25) - 1)
        kept = weights[np.concatenate([[True], used])]
        return Warp(self.origin, self.span, centres, self.widths[used], kept, (low, high))

    @property
    def is_line(self) -> bool:
        return len(self.centres) == 0

    def unit(self, y: Floats) -> Floats:
        """Return u."""
        return (np.asarray(y, float) - self.origin) / self.span

    def terms(self, u: Floats) -> tuple[Floats, Floats]:
        """Return each term's value and slope at ``u``, scaled to rise from 0 to 1 over the runs."""
        start = np.arcsinh(-self.centres / self.widths)
        rise = np.arcsinh((1 - self.centres) / self.widths) - start
        gap = u[..., None] - self.centres
        values = (np.arcsinh(gap / self.widths) - start) / rise
        slopes = 1 / (np.hypot(gap, self.widths) * rise)
        line = u[..., None]
        return np.concatenate([line, values], -1), np.concatenate([np.ones_like(line), slopes], -1)

    def _value_and_slope(self, u: Floats) -> tuple[Floats, Floats]:
        inside = np.clip(u, *self.ends)
        values, slopes = self.terms(inside)
        slope = np.vecdot(slopes, self.weights)
        return np.vecdot(values, self.weights) + (u - inside) * slope, slope

    def forward(self, y: Floats) -> Floats:
        """Return the latent values of outputs ``y``, which may be infinite."""
        return self._value_and_slope(self.unit(y))[0]

    def slope(self, y: Floats) -> Floats:
        """Return d latent / d y."""
        return self._value_and_slope(self.unit(y))[1] / self.span

    @cached_property
    def _table(self) -> tuple[float, float, Floats]:
        """Return the first knot, the knots' spacing and each cell's cubic for the inverse."""
        around = self.centres[:, None] + self.widths[:, None] * np.sinh(np.linspace(-26, 26, 600))
        grid = np.unique(np.clip([*around.ravel(), *np.linspace(-1, 2, 300)], *self.ends))
        values = self._value_and_slope(grid)[0]
        knots, spacing = np.linspace(values[0], values[-1], _TABLE_KNOTS, retstep=True)
        u = np.interp(knots, values, grid)
        for _ in range(3):
            value, slope = self._value_and_slope(u)
            u = np.clip(u - (value - knots) / slope, *self.ends)
        rise, pace = np.diff(u), spacing / slope
        start, stop = pace[:-1], pace[1:]
        cubics = [u[:-1], start, 3 * rise - 2 * start - stop, start + stop - 2 * rise]
        straight = [[u[0] - pace[0], pace[0], 0, 0]], [[u[-1], pace[-1], 0, 0]]
        cells = np.vstack([straight[0], np.column_stack(cubics), straight[1]])
        return float(knots[0] - spacing), float(spacing), cells

    def inverse(self, latent: Floats) -> Floats:
        """Return the outputs that have these latent values."""
        flat = np.asarray(latent, float).ravel()
        return self.moments(flat, np.zeros_like(flat))[0].reshape(np.shape(latent))

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Return an output's mean, and its mean squared error, given the latent mean and variance.

        The mean is that of the law's middle: its heavy tails, through a logarithm, have none.
        """
        if self.is_line:
            mean, variance = mean / self.weights[0], variance / self.weights[0] ** 2
        else:
            unknown = np.isnan(mean + variance)
            mean, variance = np.where(unknown, 0.0, mean), np.where(unknown, 0.0, variance)
            _quadrature(mean, variance, *self._table)
            mean[unknown] = variance[unknown] = np.nan
        return self.origin + self.span * mean, self.span**2 * variance


@njit(cache=True, nogil=True, fastmath=True)
def _quadrature(
    mean: Floats, variance: Floats, first: float, spacing: float, cells: Floats
) -> None:
    def inverse(position: float) -> float:
        cell = int(min(max(position, 0.0), len(cells) - 1.0))
        t = position - cell
        return cells[cell, 0] + t * (cells[cell, 1] + t * (cells[cell, 2] + t * cells[cell, 3]))

    for i in range(len(mean)):
        middle, reach = (mean[i] - first) / spacing, np.sqrt(variance[i]) / spacing
        mean[i] = (inverse(middle - _CENTRAL * reach) + inverse(middle + _CENTRAL * reach)) / 2
        # Three-point Gauss-Hermite quadrature, whose middle point adds next to nothing.
        low, high = inverse(middle - _OUTER * reach), inverse(middle + _OUTER * reach)
        variance[i] = ((low - mean[i]) ** 2 + (high - mean[i]) ** 2) / 6


def best_weights(residuals: Floats, slopes: Floats, start: Floats, steps: int) -> Floats:
    """Minimise n log |R w| - sum_i log (S w)_i over w >= 0 with sum 1, by Newton steps.

    The columns of ``residuals`` R are each term's whitened residuals, and those of ``slopes`` S
    its slopes at the n runs.
    """
    n = len(slopes)
    w = start * np.sqrt(n) / np.linalg.norm(residuals @ start)
    right = np.concatenate([np.zeros(len(residuals)), np.full(n, 2.0)])
    for _ in range(steps):
        relative = slopes / (slopes @ w)[:, None]
        system = np.concatenate([residuals, relative])
        size = np.sqrt(np.einsum("ij,ij->j", system, system))
        step = nnls(system / size, right, maxiter=1000)[0] / size - w
        change = relative @ step
        # No slope may fall by more than two thirds in one step.
        w = w + step / max(1.0, -1.5 * change.min())
        if change @ change < 0.3:
            break
    return np.maximum(w, 0) / w.sum()


def normal_scores(y: Floats) -> Warp:
    """Return the warp under which ``y`` is closest to a normal sample, with unit variance."""
    family = Warp.family(y)
    if family.is_line:
        return family
    values, slopes = family.terms(family.unit(y))
    weights = best_weights(values - values.mean(axis=0), slopes, family.weights, 40)
    return family.weighted(weights / np.std(values @ weights))
