"""What several waves are expected to misclassify, which has no closed form.

Simulators are drawn from the emulators, and each is history matched in waves of evenly spread runs
with the hyperparameters held fixed. Every division of the runs meets the same simulators.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from hmwidgets.arrays import Floats, Mask
from hmwidgets.design.correlations import cholesky
from hmwidgets.design.outlook import Outlook
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.progress import progress
from hmwidgets.threads import thread_map

_WORK = 1e11  # multiplications
_FEWEST_DRAWS, _MOST_DRAWS = 6, 48


@dataclass(frozen=True)
class _World:
    """Predictions and each group's correlations, at ``count`` candidates and then the points."""

    outlook: Outlook
    now: Prediction
    priors: list[Floats]
    count: int

    def _inside(self, errors: Floats, bounds: Sequence[Floats], failures: int) -> Mask:
        values = self.now.mean + np.sqrt(self.now.variance) * errors
        return ((values < bounds[0]) | (values > bounds[1])).sum(axis=1) <= failures

    def misclassified(self, errors: Floats, sizes: Sequence[int]) -> float:
        """Match the simulator that has these standardised ``errors``, in waves of these sizes."""
        windows, group, total = self.outlook.windows, self.outlook.correlations.group, len(errors)
        kept, unused = np.ones(total, bool), np.arange(total) < self.count
        learnt, left = np.zeros_like(errors), np.ones_like(errors)
        roots = [np.empty((0, total)) for _ in self.priors]
        for size in sizes:
            runs = np.flatnonzero(kept & unused)[:size]
            unused[runs] = False
            for g, prior in enumerate(self.priors if len(runs) else []):
                covariance = prior[runs] - roots[g][:, runs].T @ roots[g]
                surprise = (errors - learnt)[runs][:, group == g]
                lower = cholesky(covariance[:, runs])
                root = solve_triangular(lower, covariance, lower=True)
                learnt[:, group == g] += root.T @ solve_triangular(lower, surprise, lower=True)
                left[:, group == g] -= (root**2).sum(axis=0)[:, None]
                roots[g] = np.vstack([roots[g], root])
            passing = windows.passing(left.clip(0) * self.now.variance)
            kept &= self._inside(learnt, passing, windows.failures)
        return float((kept != self._inside(errors, list(windows.bounds), 0))[self.count :].mean())


def forecast(
    outlook: Outlook,
    candidates: Floats,
    points: Floats,
    splits: Sequence[Sequence[int]],
    rng: np.random.Generator,
) -> Floats:
    """Return the share of ``points`` misclassified, with a row per split and a column per draw.

    Each wave runs the first ``candidates`` that are not yet run or ruled out.
    """
    x, group = np.concatenate([candidates, points]), outlook.correlations.group
    work = len(outlook.correlations.functions) * len(x) * sum(sum(s) ** 2 + 2000 for s in splits)
    draws = int(np.clip(_WORK / work, _FEWEST_DRAWS, _MOST_DRAWS))
    errors, priors = rng.standard_normal((len(group), len(x), draws)), []
    now = outlook.emulators.latent(x)
    for g in np.unique(group):
        correlation = outlook.correlations.of_first(g, x, now.variance, len(x))
        lower = cholesky(correlation)
        errors[group == g] = lower @ errors[group == g]
        # This includes the noise that rounding made necessary, which the draws have too.
        np.fill_diagonal(correlation, (lower**2).sum(axis=1))
        priors.append(correlation[: len(candidates)].copy())
    world = _World(outlook, now, priors, len(candidates))
    with progress("Simulating waves", draws, "simulator") as bar:

        def one(drawn: Floats) -> list[float]:
            bar.update()
            return [world.misclassified(drawn, sizes) for sizes in splits]

        return np.transpose(thread_map(one, errors.T))
