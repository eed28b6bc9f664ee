"""Fit the process for one output, as far as the settings leave it open."""

from dataclasses import replace

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.process import LINEAR_MODEL_NUGGET, Process
from hmwidgets.emulate.protocol import Fit
from hmwidgets.emulate.search import Search
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.trend import active_inputs, polynomial, regressors, trend_terms
from hmwidgets.emulate.warp import Warp
from hmwidgets.errors import InputError

SEARCH_RUNS = 500
"""Hyperparameters are searched on the first so many runs; the process then uses them all."""

_MOST_IN_QUADRATIC = 10
# Leave-one-out errors flatter a model whose hyperparameters saw every run. On standard test
# functions new errors were larger by about this much per fitted parameter per run.
_OPTIMISM = 3.5
# Few runs may also miss the roughest part of an output altogether.
_UNSEEN = 35


def length_groups(x: Floats, y: Floats, active: Ints, settings: EmulatorSettings) -> Floats:
    """Return the 0/1 matrix that says which inputs share a correlation length."""
    label = np.arange(len(active))
    if settings.lengths == "one":
        label = np.zeros_like(label)
    elif settings.lengths == "grouped":
        effects = np.linalg.lstsq(regressors(x, polynomial(active, 1)), y, rcond=None)[0][1:]
        rank = np.argsort(np.argsort(-np.abs(effects * x[:, active].std(axis=0))))
        label = rank * min(settings.groups, len(active)) // len(active)
    groups = np.zeros((x.shape[1], label.max(initial=-1) + 1))
    groups[active, label] = 1
    return groups


def _linear_model(template: Process, y: Floats, variance: float | None) -> Process:
    """Return the emulator with uncorrelated residuals (2.5.64), as a process that is all nugget."""
    g = regressors((template.x - template.centre) / template.extent, template.terms)
    residual = y - g @ np.linalg.lstsq(g, y, rcond=None)[0]
    variance = variance or max(residual @ residual / (len(y) - g.shape[1]), 1e-24)
    nugget = LINEAR_MODEL_NUGGET
    return replace(template, y=y, variance=float(variance) / nugget, nugget=nugget)


def _explains_exactly(x: Floats, y: Floats, terms: Ints) -> bool:
    # Runs that differ only by rounding are one run: a polynomial through one passes through all.
    if len(np.unique(x.round(6), axis=0)) < len(terms) + 3:
        return False
    g = regressors(x, terms)
    fitted, _, rank, _ = np.linalg.lstsq(g, y, rcond=1e-7)
    return bool(rank == len(terms) and np.abs(y - g @ fitted).max() <= 1e-11 * np.abs(y).max())


def _with_prior(process: Process, settings: EmulatorSettings) -> Process:
    if settings.prior_mean is None:
        return process
    mean, covariance = np.array(settings.prior_mean), np.array(settings.prior_covariance)
    count = len(process.terms)
    if mean.shape != (count,) or covariance.shape != (count, count):
        raise InputError(
            f"The trend has {count} terms, but prior_mean has shape {mean.shape} and "
            f"prior_covariance {covariance.shape}."
        )
    if np.linalg.eigvalsh(covariance).min() <= 0:
        raise InputError("prior_covariance must be positive definite.")
    return replace(process, prior_mean=mean, prior_precision=np.linalg.inv(covariance))


def _supported(x: Floats, terms: Ints, spare: int) -> bool:
    if len(terms) + spare > len(x):
        return False
    # A run that alone decides a coefficient could not be predicted from the others.
    basis, root = np.linalg.qr(regressors(x, terms))
    leverage = (basis**2).sum(axis=1).max()
    return bool(np.abs(root.diagonal()).min(initial=1) > 1e-8 and leverage < 1 - 1e-6)


def choose_trend(
    x: Floats, y: Floats, active: Ints, settings: EmulatorSettings
) -> tuple[str, Ints]:
    """Return the trend's name and terms. The default is linear, if there are runs to spare."""
    trend = settings.trend
    if trend == "auto" and settings.model == "linear":
        trend = "bic"
    elif trend == "auto":
        roomy = _supported(x, polynomial(active, 1), spare=2 * len(active) + 6)
        trend = "linear" if roomy else "constant"
    terms = trend_terms(trend, x, y, active)
    if settings.trend not in ("auto", "aic", "bic") and not _supported(x, terms, spare=1):
        raise InputError(
            f"The {trend} trend has {len(terms)} terms, which these {len(x)} runs cannot "
            "tell apart. Choose a simpler trend, or add runs."
        )
    return trend, terms


def local_units(x: Floats, settings: EmulatorSettings) -> tuple[Floats, Floats]:
    """Return the centre and extent of the runs, or of the cube where the settings refer to it."""
    d, extent = x.shape[1], np.ptp(x, axis=0)
    if settings.prior_mean is not None or settings.lengths in ("one", "grouped"):
        return np.full(d, 0.5 * (settings.prior_mean is None)), np.ones(d)
    return x.min(axis=0) + extent / 2, np.where(extent > 0, extent, 1.0)


def optimism(parameters: float, runs: int) -> float:
    """Return the factor by which leave-one-out errors understate new ones."""
    return float((1 + _OPTIMISM * parameters / runs) * np.sqrt(1 + _UNSEEN / runs))


def fit_process(
    x: Floats, y: Floats, settings: EmulatorSettings, noise: Floats | None = None
) -> Fit:
    """Fit one output to runs with no missing values. ``noise`` is the known variance of each."""
    n, d = x.shape
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    centre, extent = local_units(x, settings)
    local = (x - centre) / extent
    warp = Warp.line() if settings.in_own_units else Warp.spanning(y)
    u = warp.unit(y)
    active = varying
    if settings.active != "all":
        active = varying[active_inputs(local[:, varying], u, settings.active)]
    trend, terms = choose_trend(local[:SEARCH_RUNS], u[:SEARCH_RUNS], active, settings)
    blank = Process(
        x, u, centre, extent, "gaussian", settings.power, np.zeros(d), np.zeros(d), terms, 1.0, 1.0
    )

    if settings.model == "linear" or len(active) == 0:
        process = _with_prior(_linear_model(blank, u, settings.variance), settings)
        description = f"linear model with {len(terms)} terms"
        return Fit(process, 0, warp, process.leave_one_out(), description, calibrate=False)
    if settings.trend == "auto" and not settings.in_own_units:
        for order, shape in enumerate(("constant", "exactly linear", "exactly quadratic")):
            exact = polynomial(active, order)
            if len(exact) <= 120 and _explains_exactly(local, u, exact):
                process = _linear_model(replace(blank, terms=exact), u, 1e-20)
                return Fit(process, 0, warp, process.leave_one_out(), shape, calibrate=False)

    if settings.warp and not settings.in_own_units:
        warp = Warp.family(y)
    groups = length_groups(local, u, active, settings)
    search = Search(local[:SEARCH_RUNS], u[:SEARCH_RUNS], warp, groups, extent, n, settings)
    choice = search.best(terms, active)
    if settings.trend == "auto" and len(active) <= _MOST_IN_QUADRATIC:
        quadratic = polynomial(active, 2)
        if _supported(search.x, quadratic, spare=3 * len(quadratic) // 2):
            choice = search.with_trend(quadratic, choice)
            trend = "quadratic" if choice.form.terms is quadratic else trend
    form, best = search.without_idle_inputs(choice) if settings.lengths == "each" else choice
    rates, bends, nugget = search.likelihood(form).unpack(best.point.parameters)
    if not warp.is_line:
        warp = warp.weighted(best.point.warp_weights)
    process = replace(
        blank,
        y=warp.forward(y),
        kernel=form.kernel,
        terms=form.terms,
        rates=rates,
        bends=bends,
        variance=best.point.variance,
        nugget=nugget,
        warped=not warp.is_line,
    )
    if noise is not None:
        relative = noise * warp.slope(y) ** 2 / process.variance
        process = replace(process, noise=np.maximum(relative - nugget, 0))
    process = _with_prior(process, settings)
    # A bend of the output was also picked from among several.
    fitted = best.fitted + 1.5 * len(warp.centres)
    warped = "" if warp.is_line else ", warped"
    held_out = process.leave_one_out()
    return Fit(
        process.heeding(held_out) if settings.variance is None else process,
        0,
        warp,
        held_out,
        f"{form.kernel} process, {trend} trend{warped}",
        optimism=optimism(fitted, n),
        calibrate=settings.variance is None,
    )
