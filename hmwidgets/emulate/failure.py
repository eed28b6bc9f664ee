"""Where the simulator fails: a logistic regression on terms chosen stepwise (Jackson 2018, 4.4)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate.trend import polynomial, regressors, stepwise

_FEWEST_FAILURES = 4
_MOST_INPUTS = 8
_RIDGE = 0.002  # keeps the coefficients finite where failures have a sharp edge
_MOST_RUNS = 5000


@dataclass(frozen=True)
class FailureModel:
    """The log odds of failure are a polynomial in 2 x - 1. Both fields are plain lists."""

    terms: list[list[int]]
    coefficients: list[float]

    def chance(self, x: Floats) -> Floats:
        """Return the chance that a run at each point fails."""
        log_odds = regressors(2 * x - 1, np.array(self.terms)) @ np.array(self.coefficients)
        return expit(log_odds)


def _logistic(g: Floats, failed: Mask) -> tuple[Floats, float]:
    """Return the coefficients, and minus their log likelihood."""
    signed = g * np.where(failed, 1.0, -1.0)[:, None]

    def loss(beta: Floats) -> tuple[float, Floats]:
        margins = signed @ beta
        value = _RIDGE * beta @ beta / 2 - log_expit(margins).sum()
        return value, _RIDGE * beta - expit(-margins) @ signed

    best = minimize(loss, np.zeros(g.shape[1]), jac=True, method="L-BFGS-B")
    return best.x, float(best.fun)


def fit_failures(x: Floats, failed: Mask) -> FailureModel | None:
    """Return a model if the failures cluster, and None if they might well be scattered."""
    z, failed = 2 * x[-_MOST_RUNS:] - 1, failed[-_MOST_RUNS:]
    if min(failed.sum(), (~failed).sum()) < _FEWEST_FAILURES:
        return None
    n, d = z.shape
    shift = sum(np.abs(f[failed].mean(0) - f.mean(0)) / (f.std(0) + 1e-12) for f in (z, z**2))
    candidates = polynomial(np.sort(np.argsort(-shift)[:_MOST_INPUTS]), 2)
    terms = stepwise(z, 1.0 * failed, candidates, 1, np.log(n))
    coefficients, loss = _logistic(regressors(z, terms), failed)
    # The terms were picked from many, so each must gain more than chance would give the best.
    price = (len(terms) - 1) * np.log(d + 1) + 4
    if _logistic(np.ones((n, 1)), failed)[1] - loss < price:
        return None
    return FailureModel(terms.tolist(), coefficients.tolist())
