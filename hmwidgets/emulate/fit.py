"""Give each output the kind of emulator that predicts it best, and calibrate its variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate import student
from hmwidgets.emulate.derived import Basis, Stochastic
from hmwidgets.emulate.emulator_set import EmulatorSet, Output
from hmwidgets.emulate.fit_network import fit_network
from hmwidgets.emulate.fit_process import fit_process
from hmwidgets.emulate.network import Network
from hmwidgets.emulate.protocol import Fit, Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.warp import Warp
from hmwidgets.progress import progress
from hmwidgets.threads import single_threaded_blas, thread_map

FEWEST_RUNS = 3
_NETWORK_FROM_RUNS = 800
_BASIS_FROM_OUTPUTS = 100
_MOST_SCORES = 40
_UNCHECKED_INFLATION = 1e4
# A process costs far more to evaluate than one more column of the network, so it must be clearly
# better: by this much mean log density.
_PROCESS_MARGIN = 0.2


class Fitted(NamedTuple):
    """Emulators, and their latent predictions of runs that they did not learn from (else NaN)."""

    emulators: EmulatorSet
    held_out: Prediction


def _inflation(fit: Fit, y: Floats, focus: Mask) -> float:
    """Return the factor by which the fit's variance must grow to cover new errors."""
    if not fit.calibrate:
        return 1.0
    errors = (fit.warp.forward(y) - fit.held_out.mean[:, 0]) / np.sqrt(fit.held_out.variance[:, 0])
    known = np.isfinite(errors)
    errors = errors[known & focus] if (known & focus).sum() >= 10 else errors[known]
    if len(errors) < FEWEST_RUNS:
        return _UNCHECKED_INFLATION
    # The mean square takes over where a few large errors hide among many tiny ones.
    factor = max(student.variance_factor(errors), np.mean(np.minimum(errors**2, 50)))
    return float(factor * fit.optimism**2 * (1 + 3 / len(errors)))


def assemble(fits: Sequence[Fit], training: Training) -> Fitted:
    """Calibrate one fit per output and join them into a set."""
    members = list({id(fit.emulator): fit.emulator for fit in fits}.values())
    place = {id(member): k for k, member in enumerate(members)}
    outputs = []
    for fit, y in zip(fits, training.y.T, strict=True):
        seen = float(np.nanmin(y)), float(np.nanmax(y)), float(np.nanstd(y))
        inflation = _inflation(fit, y, training.focus)
        member = place[id(fit.emulator)]
        outputs.append(Output(member, fit.column, fit.warp, inflation, seen, fit.description))
    mean, variance = (np.hstack([fit.held_out[k] for fit in fits]) for k in (0, 1))
    variance = np.maximum(variance * [output.inflation for output in outputs], 1e-28)
    return Fitted(EmulatorSet(tuple(members), tuple(outputs)), Prediction(mean, variance))


def _spread(fit: Fit, rows: Ints, n: int) -> Fit:
    """Return the fit with its held-out predictions placed in ``rows`` of all n runs."""
    mean, variance = np.full((2, n, 1), np.nan)
    mean[rows], variance[rows] = fit.held_out
    return replace(fit, held_out=Prediction(mean, variance))


@dataclass(frozen=True)
class _Fitter:
    settings: EmulatorSettings
    rng: np.random.Generator
    start: Network | None

    def _process_rows(self, training: Training) -> tuple[Ints, int]:
        """Return the runs from most to least relevant, and how many a process should take.

        Runs from far outside the region would impose their own, wilder, behaviour on it.
        """
        (n, d), outputs = training.x.shape, training.y.shape[1]
        shuffle = np.random.default_rng(0).permutation(n)
        canonical = np.lexsort(training.x.T)[shuffle]
        order = canonical[np.lexsort((-training.depth[canonical], ~training.focus[canonical]))]
        inside = int(training.focus.sum())
        affordable = int(np.clip(np.sqrt(2e7 / outputs), 500, 2000))
        if not training.focus.all():
            affordable = min(affordable, 600)
        return order, min(affordable, max(inside + inside // 3, inside + 5 * d, 30))

    def processes(self, training: Training, columns: Sequence[int]) -> list[Fit]:
        order, count = self._process_rows(training)
        with progress("Fitting emulators", len(columns), "output") as bar:

            def one(j: int) -> Fit:
                rows = order[np.isfinite(training.y[order, j])][:count]
                if np.ptp(training.y[rows, j]) == 0:
                    # Flat here is no proof of flat everywhere, if other runs differ.
                    rows = order[np.isfinite(training.y[order, j])][: max(count, 600)]
                fit = fit_process(training.x[rows], training.y[rows, j], self.settings)
                bar.update()
                return _spread(fit, rows, len(training.x))

            return thread_map(one, columns)

    def network(self, training: Training) -> list[Fit]:
        return fit_network(training, self.rng, self.start, self.settings.warp)

    def best_of_both(self, training: Training) -> list[Fit]:
        """Compare processes with the network, fitting no more of either than the choice needs."""
        count = training.y.shape[1]
        probes = [int(j) for j in self.rng.choice(count, min(count, 2), replace=False)]
        process = dict(zip(probes, self.processes(training, probes), strict=True))

        def fit_the_rest() -> None:
            rest = [j for j in range(count) if j not in process]
            process.update(zip(rest, self.processes(training, rest), strict=True))

        def beyond_a_network() -> bool:
            return all(_relative_error(process[j], training.y[:, j]) < 0.003 for j in process)

        if beyond_a_network():
            fit_the_rest()
            if beyond_a_network():
                return [process[j] for j in range(count)]
        shared = self.network(training)

        def process_wins(j: int) -> bool:
            one = replace(training, y=training.y[:, [j]])
            scores = []
            for fit in (process[j], shared[j]):
                emulators, held_out = assemble([fit], one)
                scores.append(emulators.log_density(held_out, one.y))
            lead = (scores[0] - scores[1])[np.isfinite(scores[0] - scores[1])]
            return len(lead) < 5 or lead.mean() > _PROCESS_MARGIN

        if any(process_wins(j) for j in list(process)):
            fit_the_rest()
        return [process[j] if j in process and process_wins(j) else shared[j] for j in range(count)]

    def stochastic(self, training: Training, j: int) -> Fit:
        """Emulate the mean and the log variance of output j over its replicates."""
        rows = np.flatnonzero(np.isfinite(training.y[:, j]))
        units = Warp.spanning(training.y[rows, j])
        y = units.forward(training.y[rows, j])
        first, point, counts = _points(training.x[rows])
        means = np.bincount(point, y) / counts
        variances = np.bincount(point, (y - means[point]) ** 2) / np.maximum(counts - 1, 1)
        pooled = np.average(variances, weights=counts - 1)
        # Replicates that all agree show only that the variance is small, not that it is zero.
        variances = np.maximum(variances, 0.01 * pooled / counts)
        half = np.maximum(counts - 1, 1) / 2
        log_variances = np.log(variances) - digamma(half) + np.log(half)
        x, repeated = training.x[rows][first], np.flatnonzero(counts > 1)
        if len(repeated) < FEWEST_RUNS:
            repeated, log_variances[:] = np.arange(len(x)), np.log(pooled)
        plain = EmulatorSettings(warp=False, input_warp=False, trend="constant", kernel="matern52")
        scatter = fit_process(
            x[repeated], log_variances[repeated], plain, polygamma(1, half[repeated])
        )
        expected = np.exp(scatter.warp.inverse(scatter.emulator.predict(x).mean[:, 0]))
        centre = fit_process(x, means, replace(self.settings, model="process"), expected / counts)
        log_variances[np.setdiff1d(np.arange(len(x)), repeated)] = np.nan
        both = training.rows(rows[first], np.column_stack([means, log_variances]))
        parts, held_out = assemble([centre, _spread(scatter, repeated, len(x))], both)
        unseen = np.isnan(held_out.mean)
        filled = (np.where(unseen, *pair) for pair in zip(parts.latent(x), held_out, strict=True))
        mean, variance = Stochastic.combine(parts.unwarp(Prediction(*filled)))
        description = f"stochastic: mean and variance over {len(x)} inputs"
        by_run = Prediction(mean[point], variance[point])
        fit = Fit(Stochastic(parts), 0, units, by_run, description, calibrate=False)
        return _spread(fit, rows, len(training.x))

    def basis(self, training: Training) -> list[Fit]:
        """Emulate the leading principal components of the outputs."""
        rows = np.flatnonzero(np.isfinite(training.y).all(axis=1))
        y = training.y[rows]
        centre, sd = y.mean(axis=0), y.std(axis=0)
        units = [Warp.line(*pair) for pair in zip(centre, np.where(sd > 0, sd, 1), strict=True)]
        y = (y - centre) / np.where(sd > 0, sd, 1)
        left, sizes, vectors = np.linalg.svd(y, full_matrices=False)
        remaining = np.cumsum(sizes[::-1] ** 2)[::-1] / max((sizes**2).sum(), 1e-300)
        count = int(np.clip((remaining > 1e-7).sum(), 1, max(1, min(_MOST_SCORES, len(y) // 3))))
        scores = left[:, :count] * sizes[:count]
        parts, held_out = self.fit(training.rows(rows, scores))
        # The basis was made from these runs, so it fits new ones less well.
        lost = (y - scores @ vectors[:count]) / (1 - (left[:, :count] ** 2).sum(1) * 0.99)[:, None]
        truncation = (lost**2).mean(axis=0) + 1e-20
        basis = Basis(parts, np.zeros(y.shape[1]), vectors[:count], truncation)
        mean, variance = basis.combine(parts.unwarp(held_out))
        description = f"basis of {count} components"
        fits = [
            Fit(basis, j, warp, Prediction(mean[:, [j]], variance[:, [j]]), description, 1.3)
            for j, warp in enumerate(units)
        ]
        return [_spread(fit, rows, len(training.x)) for fit in fits]

    def deterministic(self, training: Training) -> list[Fit]:
        (n, count), settings = training.y.shape, self.settings
        complete = np.isfinite(training.y).all(axis=1).sum()
        if settings.model == "network":
            return self.network(training)
        if settings.model == "auto" and count > _BASIS_FROM_OUTPUTS and complete >= max(n / 2, 6):
            return self.basis(training)
        if settings == EmulatorSettings() and n >= _NETWORK_FROM_RUNS:
            return self.best_of_both(training)
        return self.processes(training, range(count))

    def fit(self, training: Training) -> Fitted:
        first, point, _ = _points(training.x)
        highest, lowest = np.full((2, len(first), training.y.shape[1]), np.nan)
        np.fmax.at(highest, point, training.y)
        np.fmin.at(lowest, point, training.y)
        span = np.nanmax(highest, axis=0) - np.nanmin(lowest, axis=0)
        # Differences this small are rounding in a saved file.
        noisy = (highest - lowest > 1e-5 * span).any(axis=0)
        fits = {j: self.stochastic(training, j) for j in map(int, np.flatnonzero(noisy))}
        if not noisy.all():
            distinct = self.deterministic(training.rows(first, highest[:, ~noisy]))
            for j, fit in zip(map(int, np.flatnonzero(~noisy)), distinct, strict=True):
                fits[j] = _spread(fit, first, len(training.x))
        return assemble([fits[j] for j in sorted(fits)], training)


def _points(x: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the first run at each distinct input, each run's input, and the runs per input."""
    _, first, point, counts = np.unique(x, True, True, True, axis=0)
    return first, point.ravel(), counts


def _relative_error(fit: Fit, y: Floats) -> float:
    latent = fit.warp.forward(y)
    error = np.sqrt(np.nanmean((latent - fit.held_out.mean[:, 0]) ** 2))
    return float(error / (np.nanstd(latent) or 1.0))


def fit(
    training: Training,
    settings: EmulatorSettings,
    rng: np.random.Generator,
    previous: EmulatorSet | None = None,
) -> Fitted:
    """Emulate every output. Each needs values at ``FEWEST_RUNS`` distinct inputs.

    A network among the ``previous`` emulators is trained further, not replaced.
    """
    members = previous.members if previous else ()
    start = next((member for member in members if isinstance(member, Network)), None)
    with single_threaded_blas():
        return _Fitter(settings, rng, start).fit(training)
