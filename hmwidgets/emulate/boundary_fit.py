"""Adjust fitted emulators by known boundaries, and find boundaries that contradict the runs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.assembly import FEWEST_RUNS, Fitted, assemble, in_rows
from hmwidgets.emulate.boundary_checks import (
    Known,
    Objection,
    against_runs,
    compact,
    distances,
    far_from_emulator,
)
from hmwidgets.emulate.boundary_likelihood import Estimate, estimate, off_boundaries, with_runs
from hmwidgets.emulate.boundary_process import (
    BoundaryProcess,
    Remainder,
    Sum,
    latent_values,
    on_boundaries,
)
from hmwidgets.emulate.fit_process import fit_process, optimism
from hmwidgets.emulate.process import Process
from hmwidgets.emulate.protocol import Emulator, Fit, Prediction, Training, distinct_points
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.surprises import Surprises
from hmwidgets.emulate.warp import Warp
from hmwidgets.threads import thread_map

_MOST_RUNS = 800
# Gains in held-out log density, in standard errors. An ordinary fit's own runs flatter it, so even
# a helpful boundary can seem to lose a little.
_SUSPECT, _HARMFUL = -2.0, -4.5
# Prices, in log likelihood, of a form's pre-fitted parameters and of the smoothest kernel.
_PER_BEND, _SMOOTHEST_KERNEL = 1.5, 2.0
_OTHER_KERNEL = {"matern92": "gaussian", "matern52": "matern92", "matern32": "matern52"}
_OTHER_KERNEL["gaussian"] = "matern92"


class Adjusted(NamedTuple):
    """The emulators, and why any boundary was left out of one."""

    fitted: Fitted
    objections: list[Objection]


class _Start(NamedTuple):
    """An ordinary process of one output, its warp, and the rows of its runs."""

    process: Process
    warp: Warp
    rows: Ints


@dataclass(frozen=True)
class _Adjuster:
    ordinary: Fitted
    training: Training
    settings: EmulatorSettings
    known: Sequence[Known]

    def _start(self, j: int) -> _Start:
        (emulators, held_out), x, y = self.ordinary, self.training.x, self.training.y[:, j]
        output = emulators.outputs[j]
        member, rows = emulators.members[output.member], np.isfinite(held_out.mean[:, j])
        if not isinstance(member, Process):
            rows = np.isfinite(y)
        distinct = np.flatnonzero(rows)[distinct_points(x[rows])[0]]
        shuffled = np.random.default_rng(0).permutation(distinct)
        order = shuffled[np.argsort(-self.training.depth[shuffled], kind="stable")]
        if isinstance(member, Process):
            return _Start(replace(member, x=x[order]), output.warp, order)
        order = order[:_MOST_RUNS]
        fit = fit_process(x[order], y[order], self.settings)
        assert isinstance(fit.emulator, Process)
        return _Start(fit.emulator, fit.warp, order)

    def _remainder(self, process: Process, used: Sequence[int]) -> Remainder:
        places, rates = np.array([self.known[k].place for k in used]), process.rates.copy()
        across = np.isfinite(places).any(axis=0)
        if isinstance(self.settings.lengths, str):
            rates[across & (rates == 0)] = 1.0
        else:
            rates[across] = (process.extent / np.array(self.settings.lengths))[across]
        parts = {item.name: getattr(process, item.name) for item in fields(process)}
        return replace(Remainder(**parts, places=places), rates=rates, surprises=None)

    def _forms(
        self, model: Remainder, warp: Warp, y: Floats, known: Floats
    ) -> list[tuple[Remainder, Warp]]:
        """A warp that suited the runs alone may not suit the ``known`` values, so offer others."""
        forms, settings = [(model, warp)], self.settings
        if settings.separable:
            return forms
        rates = np.where(model.rates > 0, np.count_nonzero(model.rates) ** -0.5, 0)
        rates = rates if settings.lengths == "each" else model.rates
        unbent = replace(model, bends=0 * model.bends, rates=rates)
        if not warp.is_line or model.bends.any():
            forms.append((unbent, warp if warp.is_line else Warp.spanning(y)))
        if not warp.is_line and (log := _logarithm(np.append(y, known))):
            forms.append((unbent, log))
        return forms

    def _part(self, start: _Start, used: Sequence[int], mix: Floats) -> Fit:
        """Fit outputs @ ``mix``, which the boundaries ``used`` all give."""
        columns, settings = np.flatnonzero(mix), self.settings
        y = self.training.y[np.ix_(start.rows, columns)] @ mix[columns]
        model = self._remainder(start.process, used)
        sources = tuple(self.known[k].of(columns) for k in used)
        known = on_boundaries(model.geometry, sources, mix[columns], model.x)
        off = off_boundaries(model)

        def fitted(model: Remainder, warp: Warp) -> tuple[float, Estimate, Warp]:
            latent = latent_values(warp, known)
            found = estimate(
                model, warp.forward(y), latent, settings, keep_shape=settings.separable
            )
            bends = len(warp.centres) + int(np.count_nonzero(model.bends))
            price = _PER_BEND * bends + _SMOOTHEST_KERNEL * (model.kernel == "gaussian")
            stretch = found.freedom * np.log(warp.slope(y[off])).mean() if off.any() else 0.0
            return found.value + price - stretch, found._replace(fitted=found.fitted + bends), warp

        forms = self._forms(model, start.warp, y, known[0])
        best = min((fitted(*form) for form in forms), key=lambda trial: trial[0])
        if settings.kernel == "auto" and not settings.separable:
            model = best[1].remainder
            other = fitted(replace(model, kernel=_OTHER_KERNEL[model.kernel]), best[2])
            best = min(best, other, key=lambda trial: trial[0])
        _, found, warp = best
        model, held_out = with_runs(found.remainder, warp.forward(y), latent_values(warp, known))
        if settings.variance is None and not settings.separable and off.any():
            errors = (warp.forward(y) - held_out.mean[:, 0]) / np.sqrt(held_out.variance[:, 0])
            model = replace(model, surprises=Surprises.among(model.x[off], errors[off]))
        description = f"{model.kernel} process{'' if warp.is_line else ', warped'}"
        count = int(np.count_nonzero(model.rates)) if settings.separable else found.fitted
        return Fit(
            *(BoundaryProcess(model, sources, mix[columns], warp), 0, warp, held_out, description),
            optimism=optimism(count, max(int(off.sum()), 1)),
            calibrate=settings.variance is None,
        )

    def _chain(self, own: frozenset[int], uses: list[frozenset[int]]) -> list[frozenset[int]]:
        """Return ever smaller sets of boundaries, of other outputs, that end with ``own``."""
        chain = [own]
        for other in sorted(dict.fromkeys(uses), key=len) if self.settings.separable else ():
            few = sum(other <= used for used in uses) <= len(self.training.x) / 4
            if other > chain[0] and few:
                chain.insert(0, other)
        return chain

    def _borrowing(
        self, j: int, start: _Start, chain: list[frozenset[int]], uses: list[frozenset[int]]
    ) -> Fit:
        """Split output j into its regressions on outputs that are known in more places (5.2.78)."""
        emulators = self.ordinary.emulators
        starts = [self._start(k) for k in range(len(uses))]
        sd = np.array([np.sqrt(s.process.variance) * s.warp.span for s in starts])
        correlation, before, fits = emulators.correlation, np.zeros(len(uses)), []
        for used in chain:
            mix, givers = np.eye(len(uses))[j], np.array([used <= other for other in uses])
            if used != chain[-1]:
                mix = np.zeros(len(uses))
                among = np.linalg.pinv(correlation[np.ix_(givers, givers)], 1e-8)
                mix[givers] = among @ correlation[givers, j] * sd[j] / sd[givers]
            warp = start.warp if used == chain[-1] else Warp.line(0.0, start.warp.span)
            if used:
                fits.append(self._part(start._replace(warp=warp), sorted(used), mix - before))
            else:
                y = warp.forward(self.training.y[start.rows] @ (mix - before))
                fits.append(_unbounded(replace(start.process, y=y), warp))
            before = mix
        held_out = Prediction(*np.sum([fit.held_out for fit in fits], axis=0))
        whole = Sum(tuple(fit.emulator for fit in fits))
        return replace(fits[0], emulator=whole, warp=start.warp, held_out=held_out)

    def output(self, j: int, uses: list[frozenset[int]]) -> Fitted | None:
        """Return output j adjusted by its boundaries, or None if they can add nothing to it."""
        chain = self._chain(uses[j], uses)
        if not chain[0]:
            return None
        start = self._start(j)
        spare = off_boundaries(self._remainder(start.process, sorted(chain[0]))).sum()
        needed = len(start.process.terms) + (FEWEST_RUNS - 1) * (self.settings.variance is None)
        if spare < needed or not start.process.rates.any():
            return None
        if len(chain) > 1:
            fit = self._borrowing(j, start, chain, uses)
        else:
            fit = self._part(start, sorted(uses[j]), np.eye(len(uses))[j])
        boundaries = f"{len(chain[0])} known {'boundary' if len(chain[0]) == 1 else 'boundaries'}"
        fit = replace(fit, description=f"{fit.description}, {boundaries}")
        one = replace(self.training, y=self.training.y[:, [j]])
        return assemble([in_rows(fit, start.rows, len(one.x))], one)

    def lead(self, j: int, used: frozenset[int], adjusted: Fitted | None) -> float:
        """Return the gain in held-out log density near the boundaries, in standard errors."""
        if adjusted is None:
            return -np.inf
        y, (emulators, held_out) = self.training.y[:, [j]], self.ordinary
        held_out = Prediction(*(part[:, [j]] for part in held_out))
        gain = adjusted.emulators.log_density(adjusted.held_out, y)
        gain -= emulators.select(np.array([j])).log_density(held_out, y)
        rows = np.flatnonzero(self.training.focus & np.isfinite(gain[:, 0]))
        gaps = np.min([distances(self.training.x[rows], self.known[k].place) for k in used], axis=0)
        gain = gain[rows[np.argsort(gaps)[: max(len(rows) // 3, 8)]]]
        return float(gain.mean() * np.sqrt(len(gain)) / (gain.std() or 1)) if len(gain) else 0.0


def _logarithm(values: Floats) -> Warp | None:
    """Return the logarithm of the values' size, if they all have one sign."""
    line = Warp.spanning(values)
    zero = line.unit(np.zeros(1))
    gap = np.maximum(-zero, zero - 1)
    if gap[0] < 1e-9:
        return None
    return replace(line, centres=zero, widths=1e-3 * gap, weights=np.ones(2)).weighted(np.eye(2)[1])


def _unbounded(process: Process, warp: Warp) -> Fit:
    """Return the fit of a process whose variance is that of its leave-one-out errors."""
    mean, variance = process.leave_one_out()
    factor = float(np.mean((process.y - mean[:, 0]) ** 2 / variance[:, 0]))
    process = replace(process, variance=process.variance * factor)
    return Fit(process, 0, warp, Prediction(mean, variance * factor), "")


def _joined(ordinary: Fitted, adjusted: list[Fitted | None]) -> Fitted:
    emulators, (mean, variance) = ordinary.emulators, np.array(ordinary.held_out)
    members: list[Emulator] = list(emulators.members)
    outputs = list(emulators.outputs)
    for j, one in enumerate(adjusted):
        if one is not None:
            (output,), loadings = one.emulators.outputs, outputs[j].loadings
            outputs[j] = replace(output, member=len(members), loadings=loadings)
            members += one.emulators.members
            mean[:, [j]], variance[:, [j]] = one.held_out
    joined = replace(emulators, members=tuple(members), outputs=tuple(outputs))
    return Fitted(compact(joined), Prediction(mean, variance))


def adjust(
    ordinary: Fitted,
    training: Training,
    settings: EmulatorSettings,
    known: Sequence[Known],
) -> Adjusted:
    """Adjust each output of ``ordinary``, the fit to ``training``, by the boundaries that give it.

    A boundary that contradicts an output's runs, or spoils their prediction, is left out for it.
    """
    grid, count = ordinary.emulators.grid, training.y.shape[1]
    training = replace(training, x=grid.features(training.x))
    plain = Fitted(replace(ordinary.emulators, grid=type(grid)()), ordinary.held_out)
    adjuster = _Adjuster(plain, training, settings, known)
    objections = against_runs(known, training)

    def uses() -> list[frozenset[int]]:
        barred = {(objection.boundary, objection.output) for objection in objections}
        return [
            frozenset(k for k, b in enumerate(known) if j in b.outputs and (k, j) not in barred)
            for j in range(count)
        ]

    first = uses()
    adjusted = thread_map(lambda j: adjuster.output(j, first), range(count))
    # Extrapolation alone may miss a true boundary. One that is wrong also fails to predict runs.
    for j, used in enumerate(first):
        if used and adjuster.lead(j, used, adjusted[j]) < _SUSPECT:
            objections += far_from_emulator(known, sorted(used), j, plain.emulators, training)
    last = uses()
    for j in range(count):
        if last[j] != first[j] or (settings.separable and last != first):
            adjusted[j] = adjuster.output(j, last)
        # Stated beliefs are followed wherever they lead.
        estimated = isinstance(settings.lengths, str) and settings.variance is None
        if (
            estimated
            and last[j]
            and adjusted[j]
            and adjuster.lead(j, last[j], adjusted[j]) < _HARMFUL
        ):
            reason = "held-out runs near it are predicted clearly worse with it than without"
            objections += [Objection(k, j, reason, certain=False) for k in sorted(last[j])]
            adjusted[j] = None
    return Adjusted(_joined(ordinary, adjusted), objections)
