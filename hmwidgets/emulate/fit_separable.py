"""The separable multivariate emulator: Cov[u(x), u(x')] = Sigma r(x, x') (Jackson 2018, 2.5.3)."""

from dataclasses import dataclass, replace

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.assembly import FEWEST_RUNS, Fitted, assemble, in_rows
from hmwidgets.emulate.fit_process import (
    SEARCH_RUNS,
    choose_trend,
    length_groups,
    local_units,
    optimism,
)
from hmwidgets.emulate.likelihood import Likelihood, Point, Whitening
from hmwidgets.emulate.process import Process
from hmwidgets.emulate.protocol import Fit, Training
from hmwidgets.emulate.search import Form, Search
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.warp import Warp
from hmwidgets.errors import InputError

_MOST_COMPONENTS = 12


@dataclass(frozen=True)
class SharedLikelihood(Likelihood):
    """The matrix-normal likelihood of the columns of ``values``, with Sigma profiled out."""

    def at(
        self,
        parameters: Floats,
        warp_weights: Floats,
        warp_steps: int = 0,
        known: Whitening | None = None,
    ) -> Point:
        whitening, residuals, determinants = self.whitened(parameters, known)
        # Rotated like this the outputs are independent, each with variance 1.
        rotated, root = np.linalg.qr(residuals)
        value = self.freedom * np.log(np.abs(root.diagonal())).sum()
        value += residuals.shape[1] * determinants
        rotated *= np.sqrt(self.freedom)
        return Point(parameters, value, warp_weights, 1.0, whitening, rotated)

    def derivatives(self, point: Point) -> tuple[Floats, Floats]:
        one = super().derivatives
        gradients, informations = zip(
            *(one(point._replace(residual=column)) for column in point.residual.T), strict=True
        )
        return np.sum(gradients, axis=0), np.sum(informations, axis=0)


class _SharedSearch(Search):
    def likelihood(self, form: Form) -> Likelihood:
        single = Search.likelihood(replace(self, u=self.u[:, 0]), form)
        return SharedLikelihood(**vars(replace(single, values=self.u)))


def _components(u: Floats) -> Floats:
    """Return a few combinations of the outputs that are not collinear."""
    left, sizes, _ = np.linalg.svd(u - u.mean(axis=0), full_matrices=False)
    count = min((sizes > 1e-5 * sizes[0]).sum(), _MOST_COMPONENTS, len(u) // 4)
    return left[:, : max(count, 1)] * np.sqrt(len(u))


def fit_separable(training: Training, rows: Ints, settings: EmulatorSettings) -> Fitted:
    """Fit all outputs together, on ``rows`` of the runs, which must have every output."""
    x, y, n = training.x[rows], training.y[rows], len(rows)
    if n < FEWEST_RUNS or not np.ptp(y, axis=0).any():
        raise InputError("A separable emulator needs three or more runs with all outputs, varying.")
    warps = [Warp.spanning(column) for column in y.T]
    u = np.column_stack([warp.unit(column) for warp, column in zip(warps, y.T, strict=True)])
    centre, extent = local_units(x, settings)
    local, scores = ((x - centre) / extent)[:SEARCH_RUNS], _components(u[:SEARCH_RUNS])
    active = np.flatnonzero(np.ptp(x, axis=0))
    trend, terms = choose_trend(local, scores[:, 0], active, settings)
    groups = length_groups(local, scores[:, 0], active, settings)
    search = _SharedSearch(local, scores, Warp.line(), groups, extent, n, settings)
    form, best = search.best(terms, active)
    likelihood = search.likelihood(form)
    rates, bends, nugget = likelihood.unpack(best.point.parameters)
    residuals = replace(likelihood, values=u[:SEARCH_RUNS]).whitened(best.point.parameters)[1]
    sizes = np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)

    shape = (centre, extent, form.kernel, settings.power, rates, bends, terms)
    description, fits = f"separable {form.kernel} process, {trend} trend", []
    for column, size, warp in zip(u.T, sizes, warps, strict=True):
        process = Process(x, column, *shape, float(size**2 / likelihood.freedom), nugget)
        fit = Fit(process, 0, warp, process.leave_one_out(), description, optimism(best.fitted, n))
        fits.append(in_rows(fit, rows, len(training.x)))
    emulators, held_out = assemble(fits, training)
    loadings = np.linalg.qr(residuals / sizes).R.T.tolist()
    outputs = (
        replace(output, loadings=tuple(row))
        for output, row in zip(emulators.outputs, loadings, strict=True)
    )
    return Fitted(replace(emulators, outputs=tuple(outputs)), held_out)
