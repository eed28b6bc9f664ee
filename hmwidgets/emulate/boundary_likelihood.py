"""Fit a boundary process by the restricted likelihood of what the boundaries leave of the runs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate.boundary_process import Remainder, interpolated
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.emulate.settings import EmulatorSettings

_SEARCH_RUNS = 250
_STEP = 1e-4
_LOG_RATE_SD, _LOG_NUGGET, _LOG_NUGGET_SD = 2.5, -9.0, 10.0
# Longer lengths across a boundary would leave a variance that is mostly rounding.
_LEAST_RATE_ACROSS = 0.08
_USELESS = 1e12


class _Parts(NamedTuple):
    """All that depends on the lengths across the boundaries. ``trend`` is orthonormal."""

    factor: Floats
    residual: Floats
    trend: Floats


class Estimate(NamedTuple):
    """A fitted remainder, minus its log posterior, its parameters and its degrees of freedom."""

    remainder: Remainder
    value: float
    fitted: int
    freedom: int


def off_boundaries(remainder: Remainder) -> Mask:
    """Return which runs are far enough from every boundary to add to it."""
    unit_lengths = replace(remainder, rates=np.ones_like(remainder.rates))
    return unit_lengths.rounding(remainder.x) < 1e-4


@dataclass(frozen=True)
class BoundaryLikelihood:
    """Runs ``x`` and ``y``, and the ``latent`` values and sds at their projections."""

    x: Floats
    y: Floats
    latent: Floats
    settings: EmulatorSettings

    def _parts(self, model: Remainder) -> _Parts:
        factor = model.geometry.factor(model.along, self.x[:, None], self.x)
        known = interpolated(model.weights(self.x), self.latent)
        return _Parts(factor, self.y - known.mean, np.linalg.qr(model.trend(self.x))[0])

    def at(self, model: Remainder) -> tuple[float, Floats, float]:
        """Return minus the log likelihood, its gradient in log rates and nugget, and sigma^2."""
        (factor, residual, trend), x = self._parts(model), self.x
        z = model.coordinates(x[:, model.free], model.free)
        rest = model.shape.correlation(z, z)
        np.fill_diagonal(rest, 1 + model.nugget + model.rounding(x))
        noise = interpolated(model.weights(x), self.latent).variance / model.variance
        lower = np.linalg.cholesky(factor * rest + np.diag(noise))
        whitener = linalg.solve_triangular(lower, np.eye(len(x)), lower=True)
        basis, root = np.linalg.qr(whitener @ trend)
        through_trend = linalg.solve_triangular(root, basis.T @ whitener) if root.size else trend.T
        whitener -= basis @ (basis.T @ whitener)
        precision, freedom = whitener.T @ whitener, len(x) - trend.shape[1]
        alpha, squares = precision @ residual, max(((whitener @ residual) ** 2).sum(), 1e-300)
        variance = model.variance if self.settings.variance else squares / freedom
        value = (freedom * np.log(variance) + squares / variance) / 2
        value += np.log(lower.diagonal()).sum() + np.log(np.abs(root.diagonal())).sum()

        pull = (precision - np.outer(alpha, alpha) / variance) / 2
        gradient = np.zeros(len(model.rates) + 1)
        gradient[-1] = model.nugget * pull.diagonal() @ factor.diagonal()
        if len(model.free):
            moves = z, model.shape.among(z)[1], np.arange(len(model.free)), z
            gradient[model.free] = model.shape.derivatives(*moves, pull * factor, alpha)[0]
        by_trend = through_trend.T - np.outer(alpha, through_trend @ residual) / variance
        for axis in model.geometry.axes:
            rates = model.rates * np.exp(_STEP * (np.arange(len(model.rates)) == axis))
            moved = self._parts(replace(model, rates=rates))
            change = np.vdot(pull * rest, moved.factor - factor)
            change += alpha @ (moved.residual - residual) / variance
            gradient[axis] = (change + np.vdot(by_trend, moved.trend - trend)) / _STEP
        return float(value), gradient, float(variance)

    def maximise(self, start: Remainder, *, keep_shape: bool) -> Estimate:
        """Estimate whatever the settings leave open, or with ``keep_shape`` only the variance."""
        settings, d = self.settings, len(start.rates)
        active = np.flatnonzero(start.rates)
        open_ = np.append(start.rates > 0, settings.nugget is None) & (not keep_shape)
        open_[:-1] &= settings.lengths == "each"
        centre = np.append(np.full(d, -0.5 * np.log(len(active))), _LOG_NUGGET)[open_]
        sd = np.append(np.full(d, _LOG_RATE_SD), _LOG_NUGGET_SD)[open_]
        lower = np.append(np.full(d, -9.0), np.log(1e-13 * len(self.x)))
        lower[start.geometry.axes] = np.log(_LEAST_RATE_ACROSS)
        best = Estimate(start, np.inf, 0, len(self.x) - len(start.terms))

        def objective(parameters: Floats) -> tuple[float, Floats]:
            nonlocal best
            values = np.append(start.rates, start.nugget)
            values[open_] = np.exp(parameters)
            model = replace(start, rates=values[:-1], nugget=float(values[-1]))
            try:
                value, gradient, variance = self.at(model)
            except np.linalg.LinAlgError:
                return min(best.value, _USELESS) + 100, np.zeros_like(parameters)
            excess = (parameters - centre) / sd
            value += float(excess @ excess) / 2
            if value < best.value:
                fitted = int((values[open_] > 0.02).sum())
                best = Estimate(replace(model, variance=variance), value, fitted, best.freedom)
            return value, gradient[open_] + excess / sd

        first = np.log(np.append(start.rates, max(start.nugget, 1e-7))[open_])
        if open_.any():
            bounds = optimize.Bounds(lower[open_], np.append(np.full(d, 4.5), 1.0)[open_])
            options = {"maxfun": 60 + 2 * d, "ftol": 1e-5, "gtol": 0.05}
            optimize.minimize(objective, first, jac=True, bounds=bounds, options=options)
        else:
            objective(first)
        return best


def estimate(
    start: Remainder, y: Floats, latent: Floats, settings: EmulatorSettings, *, keep_shape: bool
) -> Estimate:
    """Fit hyperparameters to the latent outputs ``y`` of the runs in ``start``."""
    rows = np.flatnonzero(off_boundaries(start))[:_SEARCH_RUNS]
    if len(rows) <= len(start.terms):
        return Estimate(start, 0.0, 0, 0)
    likelihood = BoundaryLikelihood(start.x[rows], y[rows], latent[:, rows], settings)
    return likelihood.maximise(start, keep_shape=keep_shape)


def with_runs(model: Remainder, y: Floats, latent: Floats) -> tuple[Remainder, Prediction]:
    """Adjust by the runs, and predict each from the others. Those on a boundary add nothing."""
    x, off = model.x, off_boundaries(model)
    known, sd = interpolated(model.weights(x), latent), model.sd(x)
    doubt = known.variance / (model.variance * sd**2)
    noise = np.where(off, np.minimum(doubt + model.rounding(x), _USELESS), _USELESS**2)
    model = replace(model, y=off * (y - known.mean) / sd, noise=noise)
    mean, variance = (np.where(off, part[:, 0], np.nan) for part in model.leave_one_out())
    return model, Prediction((known.mean + sd * mean)[:, None], (sd**2 * variance)[:, None])
