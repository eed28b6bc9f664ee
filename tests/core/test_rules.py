"""Each rule's verdicts against its formula, from the study's own predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hmwidgets as hm
from hmwidgets.emulate.student import chance_within
from hmwidgets.match.budget import affordable

INPUTS = {"a": (0, 1), "b": (0, 1)}
TARGETS = pd.DataFrame(
    {
        "name": ["p", "q", "r"],
        "value": [0.4, 0.3, 0.9],
        "sd": [0.04, 0.03, 0.05],
        "discrepancy_sd": [0.03, 0.0, 0.02],
        "dataset": ["A", "A", "B"],
    }
)
TOTAL = np.hypot(TARGETS.sd, TARGETS.discrepancy_sd).to_numpy()
POINTS = pd.DataFrame(np.random.default_rng(0).random((20_000, 2)), columns=list(INPUTS))


def simulate(a, b):
    return {"p": np.sin(7 * a) * b, "q": a * np.cos(3 * b * a), "r": a + b**2}


def one_wave(folder, targets=TARGETS, **judgements):
    study = hm.Study.create(folder, INPUTS, targets, simulator=simulate, seed=1, **judgements)
    study.run(1, 16)
    mean, sd = (part[["p", "q", "r"]].to_numpy() for part in study.predict(POINTS))
    return study, mean - TARGETS.value.to_numpy(), sd


def assert_keeps(study, expected):
    assert 0.002 < expected.mean() < 0.9
    assert (study.screen(POINTS).plausible == expected).all()
    assert study.volume().value == pytest.approx(expected.mean(), rel=0.15)


@pytest.mark.parametrize(
    ("judgements", "cutoffs"),
    [
        ({"rule": "max"}, [3, np.inf, np.inf]),
        ({"rule": "second-max"}, [np.inf, 3, np.inf]),
        ({"rule": "third-max"}, [np.inf, np.inf, 3]),
        ({"rule": "max", "cutoffs": [None, 3.0, 1.5]}, [np.inf, 3, 1.5]),
    ],
)
def test_maxima(tmp_path, judgements, cutoffs):
    study, gap, sd = one_wave(tmp_path, **judgements)
    ranked = -np.sort(-np.abs(gap) / np.hypot(sd, TOTAL))
    assert_keeps(study, (ranked <= cutoffs).all(axis=1))
    assert_allclose(study.screen(POINTS).implausibility, ranked[:, 0])


def test_credible_with_a_cutoff_per_output(tmp_path):
    study, gap, sd = one_wave(tmp_path, TARGETS.assign(cutoff=[2, 3, 4]), rule="credible")
    assert_keeps(study, ((np.abs(gap) - 3 * sd) / TOTAL <= [2, 3, 4]).all(axis=1))


def test_multivariate_with_correlated_errors_and_emulators(tmp_path):
    paired = {"error_corr[p]": [None, 0.8, None], "discrepancy_corr[r]": [-0.5, None, None]}
    options = {"rule": "multivariate", "emulator": {"separable": True}}
    study, gap, sd = one_wave(tmp_path, TARGETS.assign(**paired), **options)
    errors = np.diag(TOTAL**2)
    errors[0, 1] = errors[1, 0] = 0.8 * 0.04 * 0.03
    errors[0, 2] = errors[2, 0] = -0.5 * 0.03 * 0.02
    total = errors + sd[:, :, None] * study.emulators().correlation.to_numpy() * sd[:, None]
    squares = np.einsum("ni,nij,nj->n", gap, np.linalg.inv(total), gap)
    assert_keeps(hm.Study.open(tmp_path), squares <= stats.chi2.ppf(0.995, 3))


def test_datasets_come_in_one_after_another(tmp_path):
    study = hm.Study.create(tmp_path, INPUTS, TARGETS, simulator=simulate, seed=1, rule="max")
    assert study.run(1, 30, datasets="A").record.used == ["p", "q"]
    assert study.run(1, 30, outputs=["r"], cutoffs=[2.9]).record.used == ["r"]
    runs = study.runs()
    met = (runs[["p", "q", "r"]] - TARGETS.value.to_numpy()).abs() <= 3 * TOTAL
    assert study.matches(datasets="A").equals(runs[met.p & met.q])
    assert study.matches().equals(runs[met.all(axis=1)])


def test_simulator_against_emulator_implausibility(tmp_path):
    study, _, _ = one_wave(tmp_path, rule="max")
    expected = (study.runs()[["p", "q", "r"]] - TARGETS.value.to_numpy()).abs() / TOTAL
    check = study.waves[0].implausibility_check()
    assert_allclose(np.sort(check["simulator"], axis=0), np.sort(expected, axis=0))
    assert check["emulator"].r.corr(check["simulator"].r) > 0.99


def test_chance_of_a_match_is_students_t():
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(0, 30, (500, 3)), rng.lognormal(0, 2, (500, 3))
    lower, upper = np.array([-1.0, 2.0, 0.0]), np.array([1.0, 1e12, 1e-9])
    law = stats.t(4, mean, np.sqrt(variance / 2))
    expected = np.where(
        mean < lower, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower)
    )
    expected[:, 2] = 1e-9 * law.pdf(0)[:, 2]
    assert_allclose(chance_within(mean, variance, lower, upper), expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_never_spends_more_than_is_left(seed):
    rng = np.random.default_rng(seed)
    scores, spent = rng.gamma(rng.uniform(1, 5), 4, 3000), rng.uniform(0, 0.06)
    threshold, chance = affordable(scores, np.ones(3000), 0.05, spent)[0], np.exp(-scores)
    assert chance[scores > threshold].sum() / chance.sum() <= max(0.05 - spent, 1e-15)
    assert affordable(scores, np.ones(3000), 0.2, spent)[0] <= threshold
