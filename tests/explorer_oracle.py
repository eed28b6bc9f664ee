"""A small study with awkward names, and direct computations to check the explorer against."""

import numpy as np
import pandas as pd
from scipy import stats

import hmwidgets as hm

X, A, LAMBDA = "<b>x</b>", "$a$", "lambda"
CO2, IMAGE, TEX = "CO2 (ppm)", "<img src=x onerror=alert(1)>", "$$y$$"
INPUTS = pd.DataFrame(
    {
        "name": [X, A, LAMBDA],
        "lower": [0, 0.1, -1],
        "upper": [2, 1000, 1],
        "scale": ["linear", "log", "linear"],
    }
)
TARGETS = pd.DataFrame(
    {
        "name": [CO2, IMAGE, TEX],
        "value": [400.0, 0.1, 1.0],
        "sd": [2.5, 0.08, 0.15],
        "discrepancy_sd": [1.0, 0.0, 0.05],
        "dataset": ["<i>A</i>", "<i>A</i>", "B"],
    }
)


@hm.vectorised
def simulate(points):
    x, a, c = points[X], np.log10(points[A]), points[LAMBDA]
    outputs = {
        CO2: 340 + 40 * x + 20 * a,
        IMAGE: np.sin(x - a) + 0.3 * c,
        TEX: np.exp(c) + x * c / 4,
    }
    return pd.DataFrame(outputs)


def awkward_study(folder, **judgements):
    study = hm.Study.create(folder, INPUTS, TARGETS, simulator=simulate, seed=3, **judgements)
    study.run(2, 30)
    return study


def scores(wave, x, names, sd, cutoff, rule, orders=(3, 0, 0)):
    """Score points by the formulas. ``sd`` is the total sd of each of ``names``."""
    z, emulators = TARGETS.set_index("name").value[names].to_numpy(), wave.emulators_of(names)
    if rule == "joint":
        mean, variance = emulators.latent(x)
        law = stats.t(4, mean, np.sqrt(variance / 2))
        lower, upper = emulators.warp(np.array([z - cutoff * sd, z + cutoff * sd]))
        chance = np.where(
            mean < lower, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower)
        )
        logs = np.log(np.maximum(chance, 1e-300))
        return logs
    mean, variance = emulators.predict(x)
    ranked = -np.sort(-np.abs(z - mean) / np.sqrt(variance + sd**2), axis=1)
    limits = [(k, limit * cutoff / 3) for k, limit in enumerate(orders[: len(names)]) if limit]
    return np.max([ranked[:, k] / limit for k, limit in limits], axis=0)


def plausible(view, names, sd, cutoff, rule, orders=(3, 0, 0)):
    """Return which points of the cloud pass the wave that cut them, and the last wave.

    The joint rule's thresholds and weights are the view's; the truth checks them elsewhere.
    """
    cloud, kept = view.cloud, np.ones(len(view.cloud.points), bool)
    for k, wave in enumerate(view.survey.waves[: view.number]):
        score = scores(wave, cloud.points, names, sd, cutoff, rule, orders)
        if rule == "joint":
            weights = view.judges[k].rule.independence
            score = -(score @ weights + (score * (1 - weights)).min(axis=1))
        passes = score <= (view.thresholds[k] if rule == "joint" else 1)
        kept &= passes | ((cloud.level != k) & (k < view.number - 1))
    return kept


def depth(x, weights, limits, bins):
    """Return the optical depth of two columns, with NaN where no point lies."""
    sums = np.histogram2d(*x.T, bins, limits, weights=weights)[0]
    return np.where(sums > 0, sums, np.nan) / np.prod(np.ptp(limits, axis=1) / bins)


def resolved(x, weights):
    return 1 - 12 * np.diag(np.atleast_2d(np.cov(x.T, aweights=weights, ddof=0)))
