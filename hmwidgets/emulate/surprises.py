"""Widen a process's variance around the runs that surprised it.

A process takes its output to be equally rough everywhere. A run that it could not predict from
the others marks a place where that is false: a cliff, a spike, or a narrow second solution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from hmwidgets.arrays import Floats
from hmwidgets.emulate import student

_MOST = 8
_SURPRISING = 2.0  # standard deviations
_NEIGHBOURS = [2, 8]
_WORSE_NEARBY = 3.0  # a run seldom lands on the tip of a spike


def error_variance(errors: Floats) -> float:
    """Return the variance of standardised errors."""
    # The mean square takes over where a few large errors hide among many tiny ones.
    return float(max(student.variance_factor(errors), np.mean(np.minimum(errors**2, 50))))


@dataclass(frozen=True)
class Surprises:
    """The variance grows by ``factors`` within ``inner`` of a centre, and not past ``outer``."""

    centres: Floats
    inner: Floats
    outer: Floats
    factors: Floats

    @classmethod
    def among(cls, z: Floats, errors: Floats, *, noisy: bool = False) -> Surprises | None:
        """Find them among runs at ``z`` with these standardised leave-one-out errors.

        The miss of a ``noisy`` run is partly chance, so nothing worse is expected beside it.
        """
        usual = max(error_variance(errors), _SURPRISING**2 * float(student.variance_factor(errors)))
        rows = np.argsort(-np.abs(errors))[:_MOST]
        rows = rows[errors[rows] ** 2 > usual]
        if len(rows) == 0 or len(z) <= 2 * _NEIGHBOURS[1]:
            return None
        inner, outer = np.sort(cdist(z[rows], z))[:, _NEIGHBOURS].T
        factors = (1 if noisy else _WORSE_NEARBY) * errors[rows] ** 2 / error_variance(errors)
        return cls(z[rows], inner, 1.001 * outer + 1e-12, factors)

    def widening(self, z: Floats) -> Floats:
        """Return the factor at each point."""
        excess = cdist(self.centres, z)
        excess -= self.outer[:, None]
        excess *= ((1 - self.factors) / (self.outer - self.inner))[:, None]
        return 1 + np.minimum(excess, self.factors[:, None] - 1, out=excess).max(axis=0, initial=0)
