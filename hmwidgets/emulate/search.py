"""Choose a process's form: start plain, and keep each extension that earns its parameters."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.kernels import kernel_named
from hmwidgets.emulate.likelihood import Likelihood, Point
from hmwidgets.emulate.newton import Maximum, Prior, maximise
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.trend import regressors
from hmwidgets.emulate.warp import LOGARITHMS, Warp
from hmwidgets.errors import InputError

# Prices, in log likelihood.
_PER_OUTPUT_BEND = 1.5
_SPIKE_SPREADING = 10.0
_PER_INPUT_BEND = 1.0
_FEW_RUNS = 30  # with this many, which are easily overfitted, a bend costs double
# These are dearer than accuracy alone would have them. The smoother the form, the surer it is far
# from the runs, and the more often it rules out a narrow solution that no run has met.
_KERNELS = {"gaussian": 14.0, "matern92": 5.0}
_LARGER_TREND = 15.0

_FIRST_KERNEL = "matern92"
_IDLE = 2e-3  # of the largest rate


class Form(NamedTuple):
    """The discrete choices. ``warp_terms`` counts the family's terms that may be used."""

    kernel: str
    terms: Ints
    warp_terms: int = 1
    bending: bool = False


class Choice(NamedTuple):
    """A form, and its fit."""

    form: Form
    best: Maximum


@dataclass(frozen=True)
class Search:
    """Runs ``x`` and ``u`` of one output, in local units, out of the process's ``n``."""

    x: Floats
    u: Floats
    family: Warp
    groups: Floats
    extent: Floats
    n: int
    settings: EmulatorSettings

    @cached_property
    def _rounded(self) -> tuple[Floats, Floats, Floats]:
        """Return x and the warp's terms, less the last digits: those depend on the user's units.

        The likelihood of a very smooth output is flat enough for them to steer the search.
        """
        values, slopes = self.family.terms(self.u)
        return (
            np.asfortranarray(self.x.round(11)),
            values.round(11),
            slopes.astype(np.float32).astype(float),
        )

    def likelihood(self, form: Form) -> Likelihood:
        settings, (x, values, slopes) = self.settings, self._rounded
        return Likelihood(
            x,
            values[:, : form.warp_terms],
            slopes[:, : form.warp_terms],
            regressors(x, form.terms),
            kernel_named(form.kernel, settings.power),
            self.groups,
            form.bending,
            settings.estimator == "reml",
            settings.variance and settings.variance * (1 - (settings.nugget or 0)),
        )

    def _prior(self, bending: bool) -> Prior:
        settings, (d, count) = self.settings, self.groups.shape
        rates = np.tile([-0.5 * np.log(self.groups.sum()), 1 / 2.5**2, -12.0, 4.5], (count, 1))
        if not isinstance(settings.lengths, str):
            if np.size(settings.lengths) not in (1, d):
                raise InputError(f"lengths has {np.size(settings.lengths)} values for {d} inputs.")
            fixed = np.log(self.extent / np.array(settings.lengths)) @ self.groups
            rates[:, [0, 2, 3]] = fixed[:, None]
        bends = np.tile([0.0, 1 / 0.8**2, -4.0, 4.0], (d * bending, 1))
        # The floor keeps the correlation matrix clear of rounding error.
        floor = np.log(4e-15 * max(self.n, 20))
        nugget = [-9.0, 1 / 10**2, floor, 3.0]
        if settings.nugget is not None:
            fixed = max(np.log(settings.nugget / (1 - settings.nugget) + 1e-300), floor)
            nugget = [fixed, 0.0, fixed, fixed]
        return Prior(*np.vstack([rates, bends, nugget]).T.copy())

    @cached_property
    def _priors(self) -> tuple[Prior, Prior]:
        return self._prior(False), self._prior(True)

    def _climb(
        self, form: Form, start: Floats, last: Point | None = None, goal: float = np.inf
    ) -> Maximum:
        """Maximise the likelihood of ``form``, giving up early if ``goal`` is out of reach."""
        likelihood, prior = self.likelihood(form), self._priors[form.bending]
        known = last.whitening if last and start is last.parameters else None
        start = np.concatenate([start[:-1], np.zeros(len(prior.mean) - len(start)), start[-1:]])
        weights = last.warp_weights if last else np.ones(1)
        weights = np.append(weights, np.zeros(form.warp_terms - len(weights)))
        point = likelihood.at(start.clip(prior.lower, prior.upper), weights, 12, known)
        return maximise(likelihood, prior, point, 0.03 + (len(self.x) / 400) ** 2, goal)

    def _price(self, form: Form, weights: Floats | None = None) -> float:
        bends = 0 if weights is None else np.count_nonzero(weights[1:])
        bending = _PER_OUTPUT_BEND * bends + _PER_INPUT_BEND * form.bending * self.groups.shape[1]
        return (
            bending * (1 + _FEW_RUNS / len(self.x))
            + _SPIKE_SPREADING * (form.warp_terms > 1 + LOGARITHMS)
            + _KERNELS.get(form.kernel, 0.0)
        )

    def _better(self, held: Choice, other: Form, start: Floats | None = None) -> Choice:
        """Return the fit of ``other`` if it earns its price, and otherwise ``held``."""
        form, best = held
        to_beat = best.value + self._price(form, best.point.warp_weights)
        start = best.point.parameters if start is None else start
        trial = self._climb(other, start, best.point, to_beat - self._price(other))
        better = trial.value + self._price(other, trial.point.warp_weights) < to_beat
        return Choice(other, trial) if better else held

    def _better_kernel(self, held: Choice, kernel: str) -> Choice:
        # A rougher kernel suits longer lengths and a smaller nugget.
        rougher, start = -1 if kernel == "gaussian" else 1, held.best.point.parameters.copy()
        start[: self.groups.shape[1]] -= 0.7 * rougher
        start[-1] -= 2.0 * rougher
        return self._better(held, held.form._replace(kernel=kernel), start)

    def best(self, terms: Ints, active: Ints) -> Choice:
        """Return the best form that the settings allow with this trend, and its fit."""
        settings, count, n = self.settings, self.groups.shape[1], len(self.x)
        form = Form(_FIRST_KERNEL if settings.kernel == "auto" else settings.kernel, terms)
        typical = self._priors[False].mean[:-1]
        held = Choice(form, self._climb(form, np.append(typical, -8.0)))
        # A large nugget may be structure that was missed from long lengths.
        unexplained = held.best.point.variance * np.exp(held.best.point.parameters[-1])
        if n <= 60 or (unexplained > 0.005 * self.u.var() and (count <= 10 or n <= 150)):
            held = self._better(held, form, np.append(typical + 1.5, -8.0))
        available = len(self.family.weights)
        for warp_terms in sorted({min(available, 1 + LOGARITHMS), available} - {1}):
            held = self._better(held, held.form._replace(warp_terms=warp_terms))
        if settings.input_warp and settings.lengths == "each" and self.n >= 4 * len(active) + 5:
            held = self._better(held, held.form._replace(bending=True))
        if settings.kernel != "auto":
            return held
        rougher = self._better_kernel(held, "matern52")
        return self._better_kernel(rougher, "gaussian" if rougher is held else "matern32")

    def with_trend(self, terms: Ints, held: Choice) -> Choice:
        """Take these terms if they predict better. Likelihoods of two trends do not compare."""
        # The kernel stays: a smoother one, chosen anew, loses matches in narrow solutions.
        larger, point = held.form._replace(terms=terms), held.best.point
        trial = Choice(larger, self._climb(larger, point.parameters, point))
        before, after = (
            self.likelihood(form).held_out_score(best.point)
            + self._price(form, best.point.warp_weights)
            for form, best in (held, trial)
        )
        if after + _LARGER_TREND >= before:
            return held
        # The choice saw the errors that will calibrate the variance.
        return Choice(trial.form, trial.best._replace(fitted=trial.best.fitted + 2))

    def without_idle_inputs(self, held: Choice) -> Choice:
        """Give a rate of zero to inputs that have next to none, if the fit is no worse for it."""
        (form, best), count = held, self.groups.shape[1]
        parameters = best.point.parameters.copy()
        idle = np.flatnonzero(parameters[:count] < parameters[:count].max() + np.log(_IDLE))
        if len(idle) == 0:
            return held
        parameters[idle] = -np.inf
        with suppress(np.linalg.LinAlgError):
            point = self.likelihood(form).at(parameters, best.point.warp_weights, warp_steps=0)
            if point.value < best.point.value + 0.5:
                return Choice(form, best._replace(point=point))
        return held
