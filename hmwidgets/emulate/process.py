"""The Bayes linear or Gaussian process emulator of one output (Jackson 2018, section 2.5.4)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate import triangular
from hmwidgets.emulate.kernels import Radial, coordinates, kernel_named
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.emulate.surprises import Surprises
from hmwidgets.emulate.trend import regressors

LINEAR_MODEL_NUGGET = 1e12
"""A linear model is a process that is all nugget."""

# With a nugget this large, rounding to single precision is often lost in the emulator's own error.
_SINGLE_PRECISION_NUGGET = 1e-5
_ROUNDING_ALLOWED = 0.03  # of a variance, or of an sd for a mean
_CACHED_ELEMENTS = 100_000


class _Adjustment(NamedTuple):
    """What predictions need from the runs, which are at ``z`` when taken in ``order``.

    The triangle ``lower`` acts on a point's correlations with the runs, its regressors, and a zero.
    It gives the roots of the variance that runs resolve, those of what beta adds, and the mean.
    """

    order: Ints
    z: Floats
    lower: Floats

    @property
    def block(self) -> int:
        """How many points to predict at once."""
        return max(256, _CACHED_ELEMENTS // len(self.lower) // 8 * 8)


@njit(cache=True, nogil=True, fastmath=True)
def _add_squares(rows: Floats, total: Floats) -> None:
    for i in range(len(rows)):
        for k in range(len(total)):
            total[k] += rows[i, k] ** 2


@dataclass(frozen=True)
class Process:
    """f(x) = g(x)' beta + u(x), with Cov[u(x), u(x')] = variance (r(x, x') + nugget [x = x']).

    Inputs are first mapped to (x - centre) / extent. The correlation r sees them after
    ``bends``, multiplied by ``rates``, the inverse correlation lengths; a rate of zero marks an
    inactive input. ``noise`` adds to the nugget at each run. Beliefs about beta are vague
    unless ``prior_precision`` is given.
    """

    x: Floats
    y: Floats
    centre: Floats
    extent: Floats
    kernel: str
    power: float
    rates: Floats
    bends: Floats
    terms: Ints
    variance: float
    nugget: float
    noise: Floats | None = None
    prior_mean: Floats | None = None
    prior_precision: Floats | None = None
    surprises: Surprises | None = None
    warped: bool = False

    @property
    def _is_linear_model(self) -> bool:
        return self.nugget >= LINEAR_MODEL_NUGGET and not self.rates.any()

    @property
    def cost(self) -> float:
        n = len(self.terms) + 1 if self._is_linear_model else len(self.y)
        return n * (n + 200) * (0.5 if self.nugget >= 1e-3 else 1.0)

    def _features(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the correlation's coordinates and the trend's regressors."""
        # Column by column, NumPy's loops are long even where the inputs are few.
        local, active = np.subtract(x, self.centre, order="F"), self.rates > 0
        local /= self.extent
        seen = local if active.all() else local[:, active]
        z = coordinates(seen, self.bends[active], self.rates[active])
        return z, regressors(local, self.terms)

    def _correlation(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        return kernel_named(self.kernel, self.power).correlation(a, b, out)

    def _variance_at(self, z: Floats) -> Floats | float:
        return self.variance * self.surprises.widening(z) if self.surprises else self.variance

    def _warp_variance(self, mean: Floats) -> Floats | float:
        """Return the variance owed to a fitted warp, which beyond the runs' values is a guess."""
        if not self.warped:
            return 0.0
        return (0.3 * (mean - mean.clip(self.y.min(), self.y.max()))) ** 2 + 1e-18

    def _adjust(self) -> _Adjustment:
        z, g = self._features(self.x)
        z = z.round(12)  # the last digits depend on units, and a tiny nugget would magnify them
        correlation = self._correlation(z, z)
        np.fill_diagonal(correlation, 1 + self.nugget + (0 if self.noise is None else self.noise))
        # In any other order, a small variance would lose about two more digits to rounding.
        order = triangular.factorise_pivoted(correlation.T)
        whitener = triangular.invert(correlation.T)
        white = triangular.multiply(whitener, np.column_stack([self.y, g])[order])
        white_y, white_g = white[:, 0], white[:, 1:]
        precision, pull = white_g.T @ white_g, white_g.T @ white_y
        if self.prior_precision is not None and self.prior_mean is not None:
            precision = precision + self.variance * self.prior_precision
            pull = pull + self.variance * self.prior_precision @ self.prior_mean
        beta_root = np.linalg.inv(np.linalg.cholesky(precision))
        beta = beta_root.T @ (beta_root @ pull)
        residual = np.column_stack([white_y - white_g @ beta, white_g])
        weights, n = triangular.multiply(whitener, residual, transposed=True).T, len(z)
        lower = np.zeros((n + len(beta) + 1,) * 2)
        lower[:n, :n], lower[n:-1, n:-1] = np.tril(whitener), beta_root
        lower[n:-1, :n], lower[-1, :-1] = -beta_root @ weights[1:], np.append(weights[0], beta)
        return _Adjustment(order, np.asfortranarray(z[order]), lower)

    @cached_property
    def _adjustment(self) -> _Adjustment:
        exact, n = self._adjust(), len(self.y)
        if self._is_linear_model:
            return exact._replace(z=exact.z[:0], lower=exact.lower[n:, n:].copy())
        if self.nugget < _SINGLE_PRECISION_NUGGET or n < 100:
            return exact
        single = exact._replace(lower=exact.lower.astype(np.float32))
        # Rounding shows most at the runs, where the variance is least.
        runs = self._features(self.x[:: n // 50])
        (mean, left), (rough_mean, rough_left) = (self._moments(k, *runs) for k in (exact, single))
        errors = (rough_mean - mean) / np.sqrt(self.variance * left), rough_left / left - 1
        return single if np.abs(errors).max() < _ROUNDING_ALLOWED else exact

    def _explained(self, known: _Adjustment, z: Floats, g: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the mean, and the roots of the variance resolved by runs and added by beta."""
        n, stack = len(known.z), np.empty((len(known.lower), len(z)), known.lower.dtype)
        self._correlation(known.z, z, stack[:n])
        stack[n:-1], stack[-1] = g.T, 0
        stack = triangular.multiply(known.lower, stack)
        return stack[-1], stack[:n], stack[n:-1]

    def _moments(self, known: _Adjustment, z: Floats, g: Floats) -> tuple[Floats, Floats]:
        """Return the mean, and the share of ``variance`` that is left."""
        (mean, resolved, added), size = np.zeros((3, len(z))), known.block
        for start in range(0, len(z), size):
            rows = slice(start, start + size)
            mean[rows], by_runs, by_beta = self._explained(known, z[rows], g[rows])
            _add_squares(by_runs, resolved[rows])
            _add_squares(by_beta, added[rows])
        return mean, np.maximum(1 - resolved, 0) + added + self.nugget

    def predict(self, x: Floats) -> Prediction:
        """Return the adjusted expectation (2.5.48) and variance (2.5.49)."""
        z, g = self._features(x)
        mean, left = self._moments(self._adjustment, z, g)
        variance = self._variance_at(z) * left
        return Prediction(mean[:, None], (variance + self._warp_variance(mean))[:, None])

    @cached_property
    def _for_gradients(self) -> tuple[Floats, Floats]:
        """Return the runs' weights times (1, z), and Q for a trend of (x, 1) Q (x, 1)' / 2."""
        known, form = self._adjustment, np.zeros((len(self.rates) + 1,) * 2)
        weights, beta = np.split(known.lower[-1, :-1], [len(known.z)])
        np.add.at(form, tuple(self.terms.T), beta)
        return weights[:, None] * np.column_stack([np.ones(len(known.z)), known.z]), form + form.T

    def gradient(self, x: Floats) -> Floats:
        """Return the gradient of the mean at each point. The kernel must be radial."""
        known, kernel = self._adjustment, kernel_named(self.kernel, self.power)
        assert isinstance(kernel, Radial)
        (pulls, form), active, size = self._for_gradients, self.rates > 0, known.block
        z, local = self._features(x)[0], (x - self.centre) / self.extent
        sums = np.vstack(
            [kernel.slope(z[k : k + size], known.z) @ pulls for k in range(0, len(z), size)]
        )
        gradient = local @ form[:-1, :-1] + form[-1, :-1]
        stretch = self.rates[active] + self.bends[active] * z
        gradient[:, active] += 2 * (z * sums[:, :1] - sums[:, 1:]) * stretch
        return gradient / self.extent

    def covariance(self, a: Floats, b: Floats, output: int = 0) -> Floats:
        (za, ga), (zb, gb) = self._features(a), self._features(b)
        mean, resolved_a, added_a = self._explained(self._adjustment, za, ga)
        _, resolved_b, added_b = self._explained(self._adjustment, zb, gb)
        same = same_point(a, b)
        prior = self._correlation(za, zb) + self.nugget * same
        scale = np.sqrt(np.outer(self._variance_at(za), self._variance_at(zb)))
        adjusted = scale * (prior - resolved_a.T @ resolved_b + added_a.T @ added_b)
        return adjusted + (same.T * self._warp_variance(mean)).T

    def heeding(self, held_out: Prediction) -> Process:
        """Return the process, less sure of itself near runs that ``held_out`` missed badly."""
        errors = (self.y - held_out.mean[:, 0]) / np.sqrt(held_out.variance[:, 0])
        z, noisy = self._features(self.x)[0], self.noise is not None
        return replace(self, surprises=Surprises.among(z, errors, noisy=noisy))

    def leave_one_out(self) -> Prediction:
        """Predict each run from the others, with the trend fitted again each time."""
        (order, _, lower), n = self._adjust(), len(self.y)
        own = lower[:, np.argsort(order)]
        precision = np.maximum((own[:n] ** 2).sum(axis=0) - (own[n:-1] ** 2).sum(axis=0), 1e-12)
        mean = self.y - own[-1] / precision
        return Prediction(mean[:, None], self.variance / precision[:, None])


def same_point(a: Floats, b: Floats) -> Floats:
    """Return the (len(a), len(b)) matrix that is true where two rows are equal."""
    label = np.unique(np.concatenate([a, b]), axis=0, return_inverse=True)[1].ravel()
    return label[: len(a), None] == label[len(a) :]
