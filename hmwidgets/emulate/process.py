"""The Bayes linear or Gaussian process emulator of one output (Jackson 2018, section 2.5.4)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate import triangular
from hmwidgets.emulate.kernels import Radial, kernel_named
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.emulate.surprises import Surprises
from hmwidgets.emulate.trend import regressors

# With a nugget this large, rounding to single precision is lost in the emulator's own error.
_SINGLE_PRECISION_NUGGET = 1e-3
_CACHED_ELEMENTS = 60_000


def bent(x: Floats, bends: Floats) -> Floats:
    """Return (exp(a x) - 1) / a for each input's bend a; inputs with a = 0 stay as they are."""
    if not bends.any():
        return x
    rate = np.where(bends == 0, 1e-12, bends)
    return np.expm1(rate * x) / rate


class _Adjustment(NamedTuple):
    """What predictions need from the runs. ``whitener`` is the inverse Cholesky factor of C."""

    z: Floats
    whitener: Floats
    weights: Floats
    beta: Floats
    beta_root: Floats


@dataclass(frozen=True)
class Process:
    """f(x) = g(x)' beta + u(x), with Cov[u(x), u(x')] = variance (r(x, x') + nugget [x = x']).

    Inputs are first mapped to (x - centre) / extent. The correlation r sees them ``bent`` and
    multiplied by ``rates``, the inverse correlation lengths; a rate of zero marks an inactive
    input. ``noise`` adds to the nugget at each run. Beliefs about beta are vague unless
    ``prior_precision`` is given.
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
    def cost(self) -> float:
        n = len(self.y)
        return n * (n + 200) * (0.5 if self.nugget >= _SINGLE_PRECISION_NUGGET else 1.0)

    def _features(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the correlation's coordinates and the trend's regressors."""
        # Column by column, NumPy's loops are long even where the inputs are few.
        local, active = (np.asfortranarray(x) - self.centre) / self.extent, self.rates > 0
        # Far outside the runs a bend would overflow, and nothing is correlated there anyway.
        z = bent(np.clip(local[:, active], -30, 30), self.bends[active]) * self.rates[active]
        return np.clip(z, -1e3, 1e3), regressors(local, self.terms)

    def _correlation(self, a: Floats, b: Floats) -> Floats:
        return kernel_named(self.kernel, self.power).correlation(a, b)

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
        whitener = triangular.inverse_factor(correlation)
        white = triangular.multiply(whitener, np.column_stack([self.y, g]))
        white_y, white_g = white[:, 0], white[:, 1:]
        precision, pull = white_g.T @ white_g, white_g.T @ white_y
        if self.prior_precision is not None and self.prior_mean is not None:
            precision = precision + self.variance * self.prior_precision
            pull = pull + self.variance * self.prior_precision @ self.prior_mean
        beta_root = np.linalg.inv(np.linalg.cholesky(precision))
        beta = beta_root.T @ (beta_root @ pull)
        residual = np.column_stack([white_y - white_g @ beta, white_g])
        return _Adjustment(
            z, whitener, triangular.transposed_times(whitener, residual), beta, beta_root
        )

    @cached_property
    def _adjustment(self) -> _Adjustment:
        exact = self._adjust()
        if self.nugget < _SINGLE_PRECISION_NUGGET or len(self.y) < 100:
            return exact
        return _Adjustment(*(part.astype(np.float32) for part in exact))

    def _explained(self, z: Floats, g: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the mean, and the roots of the variance resolved by runs and added by beta."""
        known = self._adjustment
        correlation = self._correlation(known.z, z.astype(known.z.dtype, copy=False))
        pulled = known.weights.T @ correlation
        mean = known.beta @ g.T + pulled[0]
        added = known.beta_root @ (g.T - pulled[1:])
        return mean, triangular.multiply(known.whitener, correlation), added

    def predict(self, x: Floats) -> Prediction:
        """Return the adjusted expectation (2.5.48) and variance (2.5.49)."""
        z, g = self._features(x)
        mean, left = np.empty(len(x)), np.empty(len(x))
        size = max(256, _CACHED_ELEMENTS // len(self.y))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            mean[rows], resolved, added = self._explained(z[rows], g[rows])
            unresolved = np.maximum(1 - np.einsum("ij,ij->j", resolved, resolved), 0)
            left[rows] = unresolved + np.einsum("ij,ij->j", added, added)
        variance = self._variance_at(z) * (left + self.nugget)
        return Prediction(mean[:, None], (variance + self._warp_variance(mean))[:, None])

    def gradient(self, x: Floats) -> Floats:
        """Return the gradient of the mean at each point. The kernel must be radial."""
        known, kernel, active = (
            self._adjustment,
            kernel_named(self.kernel, self.power),
            self.rates > 0,
        )
        assert isinstance(kernel, Radial)
        z, local = self._features(x)[0].astype(known.z.dtype), (x - self.centre) / self.extent
        pulls = known.weights[:, :1] * np.column_stack([np.ones(len(known.z), z.dtype), known.z])
        size = max(256, _CACHED_ELEMENTS // len(self.y))
        sums = np.vstack(
            [kernel.slope(z[k : k + size], known.z) @ pulls for k in range(0, len(z), size)]
        )
        # The trend is p' Q p, where p is the point followed by a one.
        form = np.zeros((x.shape[1] + 1,) * 2)
        np.add.at(form, tuple(self.terms.T), known.beta)
        form += form.T.copy()
        gradient = local @ form[:-1, :-1] + form[-1, :-1]
        stretch = self.rates[active] + self.bends[active] * z
        gradient[:, active] += 2 * (z * sums[:, :1] - sums[:, 1:]) * stretch
        return gradient / self.extent

    def covariance(self, a: Floats, b: Floats, output: int = 0) -> Floats:
        (za, ga), (zb, gb) = self._features(a), self._features(b)
        mean, resolved_a, added_a = self._explained(za, ga)
        _, resolved_b, added_b = self._explained(zb, gb)
        same = same_point(a, b)
        prior = self._correlation(za, zb) + self.nugget * same
        scale = np.sqrt(np.outer(self._variance_at(za), self._variance_at(zb)))
        adjusted = scale * (prior - resolved_a.T @ resolved_b + added_a.T @ added_b)
        return adjusted + (same.T * self._warp_variance(mean)).T

    def heeding(self, held_out: Prediction) -> Process:
        """Return the process, less sure of itself near runs that ``held_out`` missed badly."""
        errors = (self.y - held_out.mean[:, 0]) / np.sqrt(held_out.variance[:, 0])
        return replace(self, surprises=Surprises.among(self._features(self.x)[0], errors))

    def leave_one_out(self) -> Prediction:
        """Predict each run from the others, with the trend fitted again each time."""
        known = self._adjust()
        lower = np.tril(known.whitener)
        through_beta = known.beta_root @ known.weights[:, 1:].T
        precision = np.einsum("ij,ij->j", lower, lower) - (through_beta**2).sum(axis=0)
        precision = np.maximum(precision, 1e-12)
        mean = self.y - known.weights[:, 0] / precision
        return Prediction(mean[:, None], self.variance / precision[:, None])


def same_point(a: Floats, b: Floats) -> Floats:
    """Return the (len(a), len(b)) matrix that is true where two rows are equal."""
    label = np.unique(np.concatenate([a, b]), axis=0, return_inverse=True)[1].ravel()
    return label[: len(a), None] == label[len(a) :]
