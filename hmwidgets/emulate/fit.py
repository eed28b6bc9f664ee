"""Give each output the kind of emulator that predicts it best."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.assembly import Fitted, assemble, in_rows
from hmwidgets.emulate.custom import CustomEmulator, fit_custom
from hmwidgets.emulate.derived import Basis
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.fit_network import fit_network
from hmwidgets.emulate.fit_process import fit_process
from hmwidgets.emulate.fit_separable import fit_separable
from hmwidgets.emulate.fit_stochastic import fit_stochastic
from hmwidgets.emulate.network import Network
from hmwidgets.emulate.protocol import Fit, Prediction, Training, distinct_points, echoes
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.warp import Warp
from hmwidgets.problem.grid import Grid
from hmwidgets.progress import progress
from hmwidgets.threads import single_threaded_blas, thread_map

_NETWORK_FROM_RUNS = 800
_BASIS_FROM_OUTPUTS = 100
_MOST_SCORES = 40
# A process costs far more to evaluate than one more column of the network, so in later waves,
# whose regions are costly to sample, it must be better by this much mean log density.
_PROCESS_MARGIN = 0.2


@dataclass(frozen=True)
class _Fitter:
    settings: EmulatorSettings
    rng: np.random.Generator
    start: Network | None
    custom: CustomEmulator | None
    executor: Executor | None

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
        wanted = max(inside + inside // 3, inside + 5 * d, 30)
        # Few runs inside leave small pieces of the region with none: those around them must serve.
        return order, min(affordable, max(wanted, min(2 * wanted, 150)))

    def processes(self, training: Training, columns: Sequence[int]) -> list[Fit]:
        order, count = self._process_rows(training)
        rows, jobs = [], []
        for j in columns:
            known = order[np.isfinite(training.y[order, j])]
            # Flat here is no proof of flat everywhere, if other runs differ.
            flat = np.ptp(training.y[known[:count], j]) == 0
            rows.append(known[: max(count, 600 * flat)])
            jobs.append((training.x[rows[-1]], training.y[rows[-1], j], self.settings))
        with progress("Fitting emulators", len(columns), "output") as bar:

            def counted(fit: Fit) -> Fit:
                bar.update()
                return fit

            if self.executor:
                fits = [counted(fit) for fit in self.executor.map(_fit_elsewhere, jobs)]
            else:
                fits = thread_map(lambda job: counted(fit_process(*job)), jobs)
        return [in_rows(*pair, len(training.x)) for pair in zip(fits, rows, strict=True)]

    def own(self, training: Training, custom: CustomEmulator) -> list[Fit]:
        fits = []
        for y in training.y.T:
            rows = np.flatnonzero(np.isfinite(y))
            fits.append(in_rows(fit_custom(training.x[rows], y[rows], custom), rows, len(y)))
        return fits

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
            return len(lead) < 5 or lead.mean() > _PROCESS_MARGIN * (not training.focus.all())

        if any(process_wins(j) for j in list(process)):
            fit_the_rest()
        return [process[j] if j in process and process_wins(j) else shared[j] for j in range(count)]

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
        return [in_rows(fit, rows, len(training.x)) for fit in fits]

    def deterministic(self, training: Training) -> list[Fit]:
        (n, count), settings = training.y.shape, self.settings
        complete = np.isfinite(training.y).all(axis=1).sum()
        if self.custom:
            return self.own(training, self.custom)
        if settings.model == "network":
            return self.network(training)
        if settings.model == "auto" and count > _BASIS_FROM_OUTPUTS and complete >= max(n / 2, 6):
            return self.basis(training)
        if settings == EmulatorSettings() and n >= _NETWORK_FROM_RUNS:
            return self.best_of_both(training)
        return self.processes(training, range(count))

    def fit(self, training: Training) -> Fitted:
        if self.settings.separable:
            order, count = self._process_rows(training)
            complete = order[np.isfinite(training.y[order]).all(axis=1)]
            complete = complete[~echoes(training.x[complete], training.y[complete])]
            return fit_separable(training, complete[:count], self.settings)
        first, point, _ = distinct_points(training.x)
        highest, lowest = np.full((2, len(first), training.y.shape[1]), np.nan)
        np.fmax.at(highest, point, training.y)
        np.fmin.at(lowest, point, training.y)
        span: Floats = np.nanmax(highest, axis=0) - np.nanmin(lowest, axis=0)
        # Differences this small are rounding in a saved file.
        noisy = (highest - lowest > 1e-5 * span).any(axis=0)
        random = [int(j) for j in np.flatnonzero(noisy)]
        by_replicates = thread_map(lambda j: fit_stochastic(training, j, self.settings), random)
        fits = dict(zip(random, by_replicates, strict=True))
        if not noisy.all():
            own = ~echoes(training.x[first], highest[:, ~noisy])
            first, y = first[own], highest[np.ix_(own, ~noisy)]
            distinct = self.deterministic(training.rows(first, y))
            for j, fit in zip(map(int, np.flatnonzero(~noisy)), distinct, strict=True):
                fits[j] = in_rows(fit, first, len(training.x))
        return assemble([fits[j] for j in sorted(fits)], training)


def _fit_elsewhere(job: tuple[Floats, Floats, EmulatorSettings]) -> Fit:
    with single_threaded_blas():
        return fit_process(*job)


def _relative_error(fit: Fit, y: Floats) -> float:
    latent = fit.warp.forward(y)
    error = np.sqrt(np.nanmean((latent - fit.held_out.mean[:, 0]) ** 2))
    return float(error / (np.nanstd(latent) or 1.0))


def fit(
    training: Training,
    settings: EmulatorSettings,
    rng: np.random.Generator,
    previous: EmulatorSet | None = None,
    *,
    grid: Grid | None = None,
    custom: CustomEmulator | None = None,
    executor: Executor | None = None,
) -> Fitted:
    """Emulate every output. Each needs values at ``FEWEST_RUNS`` distinct inputs.

    A network among the ``previous`` emulators is trained further, not replaced.
    """
    members = previous.members if previous else ()
    start = next((member for member in members if isinstance(member, Network)), None)
    grid, fitter = grid or Grid(), _Fitter(settings, rng, start, custom, executor)
    with single_threaded_blas():
        emulators, held_out = fitter.fit(replace(training, x=grid.features(training.x)))
    return Fitted(replace(emulators, grid=grid), held_out)
