"""The Bayesian design criterion of Volodina and Williamson (2021), in closed form.

Psi is the share of the region that the next wave is expected to misclassify. Runs leave a variance
v' that is known before they are made. The updated mean is then M ~ N(m, v - v') and the simulator
f = M + N(0, v'), so the chance that a point is kept, matches, or both, is a normal rectangle.
Errors are taken as normal on the latent scale, and as independent between outputs.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, owens_t

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.rules import Joint, Multivariate, Rule, Textbook

_FAR = 1e12
_CERTAIN = 7.0  # standard deviations
_CREDIBLE = 3.0


class Terms(NamedTuple):
    """The chances of being kept (Psi 1), of being kept and matching (2), and of matching (3)."""

    kept: Floats
    both: Floats
    matching: Floats

    @property
    def loss(self) -> Floats:
        """Psi: the chance of being kept without matching, or ruled out in spite of it."""
        return np.maximum(self.kept - 2 * self.both + self.matching, 0)


@dataclass(frozen=True)
class Windows:
    """A rule, as one window per output on the latent scale. Bounds have shape (2, outputs).

    An output matches between the ``bounds``. It passes if its mean is within
    reach * sqrt(slack^2 + v') of the ``anchors``. A point may have ``failures`` that do not pass.
    """

    bounds: Floats
    anchors: Floats
    slack: Floats
    reach: Floats
    failures: int = 0

    @classmethod
    def of(cls, rule: Rule) -> Windows:
        """Return the nearest rule with a closed form: for the joint rule, the credible one.

        A textbook rule is exact for outputs with no warp, and linearised at the target's edges for
        the others. Of several cutoffs, that of the lowest order is taken. The multivariate rule is
        taken as the maximum rule.
        """
        if isinstance(rule, Joint):
            bounds = np.stack(rule.bounds)
            return cls(bounds, bounds, np.zeros_like(bounds), np.full(bounds.shape[1], _CREDIBLE))
        assert isinstance(rule, Textbook)
        goals, edges = rule.goals, np.stack(rule.goals.interval)
        cutoffs = (3.0,) if isinstance(rule, Multivariate) else rule.cutoffs
        failures, cutoff = next((k, c) for k, c in enumerate(cutoffs) if c is not None)
        own, outwards = cutoff * goals.cutoff / 3, np.array([[-1.0], [1.0]])
        bounds = rule.emulators.warp(edges).clip(-_FAR, _FAR)
        slopes = [output.warp.slope(edges[:, j]) for j, output in enumerate(rule.emulators.outputs)]
        sd = goals.sd * np.column_stack(slopes)
        centres = bounds - outwards * goals.cutoff * sd
        if rule.credible:
            reach = np.full(len(own), _CREDIBLE)
            return cls(bounds, centres + outwards * own * sd, 0 * sd, reach, failures)
        return cls(bounds, centres, sd, own, failures)

    def select(self, columns: Ints) -> Windows:
        """Return the windows of some outputs."""
        arrays = {item.name: getattr(self, item.name)[..., columns] for item in fields(self)[:-1]}
        return replace(self, **arrays)

    def passing(self, variance: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest mean that pass, at these variances."""
        below, above = (self.reach * np.sqrt(slack**2 + variance) for slack in self.slack)
        return self.anchors[0] - below, self.anchors[1] + above

    def matching(self, now: Prediction) -> Floats:
        """Return the chance that each output matches."""
        low, high = ((bound - now.mean) / np.sqrt(now.variance) for bound in self.bounds)
        return ndtr(high) - ndtr(low)

    def by_output(self, now: Prediction, left: Floats) -> Terms:
        """Return each output's own chances, once runs leave the share ``left`` of its variance."""
        left = np.broadcast_to(left, now.mean.shape).clip(1e-20, 1 - 1e-15)
        sd, rho, rest = np.sqrt(now.variance), np.sqrt(1 - left), np.sqrt(left)
        f = [(bound - now.mean) / sd for bound in self.bounds]
        m = [(bound - now.mean) / (sd * rho) for bound in self.passing(left * now.variance)]
        below_f, below_m = [ndtr(h) for h in f], [ndtr(k) for k in m]
        both = sum(
            (-1) ** (i + j) * _both_below(f[i], m[j], below_f[i], below_m[j], rho, rest)
            for i in (0, 1)
            for j in (0, 1)
        )
        kept, matching = np.maximum(below_m[1] - below_m[0], 0), below_f[1] - below_f[0]
        return Terms(kept, np.clip(both, 0, np.minimum(kept, matching)), matching)

    def terms(self, now: Prediction, left: Floats) -> Terms:
        """Return the chances at each point, over all outputs."""
        kept, both, matching = self.by_output(now, left)
        return Terms(
            _few_fail(kept, 1 - kept, self.failures),
            _few_fail(both, matching - both, self.failures),
            matching.prod(axis=1),
        )


def _few_fail(passes: Floats, fails: Floats, most: int) -> Floats:
    """Return the chance that at most so many of the independent outputs fail."""
    exactly = np.zeros((most + 1, len(passes)))
    exactly[0] = 1
    for passed, failed in zip(passes.T, fails.T, strict=True):
        exactly[1:] = exactly[1:] * passed + exactly[:-1] * failed
        exactly[0] *= passed
    return exactly.sum(axis=0)


def _both_below(
    h: Floats, k: Floats, below_h: Floats, below_k: Floats, rho: Floats, rest: Floats
) -> Floats:
    """Return P(X <= h, Y <= k) for standard normals with correlation rho = sqrt(1 - rest^2) >= 0.

    It is the smaller of the two chances, unless both orders of the events can occur. There it is
    Owen's (1956) sum of two T functions.
    """
    result = np.minimum(below_h, below_k)
    low, high = np.minimum(h, k), np.maximum(h, k)
    apart = (high - low) ** 2 > _CERTAIN**2 * 2 * (1 - rho)
    open_ = (low > -_CERTAIN) & (high < _CERTAIN) & ~apart
    h, k = (np.where(part[open_] == 0, 1e-100, part[open_]) for part in (h, k))
    rho, rest = rho[open_], rest[open_]
    wedges = owens_t(h, (k - rho * h) / (h * rest)) + owens_t(k, (h - rho * k) / (k * rest))
    result[open_] = (below_h[open_] + below_k[open_] - (h * k < 0)) / 2 - wedges
    return result
