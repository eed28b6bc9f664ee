"""The emulator and the 1-D examples of Jackson (2018), sections 2.5, 2.6 and 3.6."""

from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

import hmwidgets as hm
from hmwidgets.emulate.elementary import take_logs
from hmwidgets.emulate.fit_process import fit_process
from hmwidgets.emulate.fit_separable import SharedLikelihood
from hmwidgets.emulate.kernels import GAUSSIAN, coordinates, kernel_named
from hmwidgets.emulate.likelihood import Likelihood
from hmwidgets.emulate.process import Process
from hmwidgets.emulate.search import Search
from hmwidgets.emulate.settings import KERNELS, EmulatorSettings
from hmwidgets.emulate.trend import polynomial, regressors, trend_terms

WIDTH = 22 * np.pi / 6
RUNS = np.array([0.52, 2.01, 3.51, 5.01, 6.50, 8.00, 9.49, 10.99])
THESIS = {"trend": "zero", "kernel": "gaussian", "variance": 0.5, "nugget": 0.0}
THESIS["lengths"] = 1.5 / WIDTH
GRID = np.linspace(0, WIDTH, 2001)


def toy(x):
    return 0.1 * x + np.cos(x)


def bayes_linear(runs, x):
    def cov(a, b):
        return 0.5 * np.exp(-(((a[:, None] - b) / 1.5) ** 2))

    gain = cov(x, runs) @ np.linalg.inv(cov(runs, runs))
    return gain @ toy(runs), np.maximum(0.5 - (gain * cov(x, runs)).sum(axis=1), 0)


def test_one_dimensional_emulator():
    x, y = pd.DataFrame({"x": RUNS}), pd.DataFrame({"f": toy(RUNS)})
    emulators = hm.fit_emulators(x, y, inputs={"x": (0, WIDTH)}, **THESIS)
    mean, sd = emulators.predict(pd.DataFrame({"x": GRID}))
    expected_mean, expected_variance = bayes_linear(RUNS, GRID)
    assert_allclose(mean.f, expected_mean, atol=1e-9)
    assert_allclose(sd.f**2, expected_variance, atol=1e-9)
    assert (np.abs(mean.f - toy(GRID)) <= 3 * sd.f + 1e-6).all()


def test_one_dimensional_history_match_over_two_waves(tmp_path):
    targets = {"f": {"value": -0.3, "sd": 0.05}}
    study = hm.Study.create(
        tmp_path, {"x": (0, WIDTH)}, targets, seed=1, rule="max", emulator=THESIS
    )
    runs, kept = np.empty(0), np.ones(len(GRID), bool)
    for new in (RUNS, np.array([2.25, 4.0, 4.25])):
        study.add_wave(pd.DataFrame({"x": new, "f": toy(new)}))
        runs = np.append(runs, new)
        mean, variance = bayes_linear(runs, GRID)
        expected = np.abs(mean + 0.3) / np.sqrt(variance + 0.05**2)
        screened = study.screen(pd.DataFrame({"x": GRID}))
        assert_allclose(screened.implausibility[kept], expected[kept], atol=1e-5)
        kept &= expected <= 3
        assert (screened.plausible == kept).all()
        assert study.volume().value == pytest.approx(kept.mean(), rel=0.05)
    assert kept[np.abs(toy(GRID) + 0.3) <= 0.14].all()
    assert study.waves[1].volume.value < study.waves[0].volume.value


def correlation(name, a, b):
    r = cdist(a, b)
    if name == "gaussian":
        return np.exp(-(r**2))
    if name == "power-exponential":
        return np.exp(-(np.abs(a[:, None] - b) ** 1.9).sum(axis=2))
    nu = {"matern92": 4.5, "matern52": 2.5, "matern32": 1.5}[name]
    s = np.maximum(2 * np.sqrt(nu) * r, 1e-12)
    return 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s)


@pytest.fixture
def runs():
    x = np.random.default_rng(0).random((30, 3))
    return x, np.sin(3 * x[:, 0]) + x[:, 1] ** 2 * np.cos(4 * x[:, 2])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("prior_variance", [0.3, None])
def test_full_update_with_an_uncertain_trend(runs, kernel, prior_variance):
    (x, y), lengths = runs, np.array([0.4, 0.9, 0.6])
    mu, sigma = np.array([0.2, 1.0, -0.5, 0.0]), (prior_variance or 1e6) * np.eye(4)
    prior = {"prior_mean": mu, "prior_covariance": sigma} if prior_variance else {}
    given = {"kernel": kernel, "trend": "linear", "variance": 0.7, "nugget": 0.1, **prior}
    settings = EmulatorSettings.read(given | {"lengths": lengths, "input_warp": False})
    process = fit_process(x, y, settings).emulator
    new = np.random.default_rng(1).random((20, 3))
    both = np.vstack([x, new])
    g = np.column_stack([np.ones(50), both])
    residual = 0.9 * correlation(kernel, both / lengths, both / lengths) + 0.1 * np.eye(50)
    joint = g @ sigma @ g.T + 0.7 * residual
    gain = np.linalg.solve(joint[:30, :30], joint[:30, 30:]).T
    covariance = joint[30:, 30:] - gain @ joint[:30, 30:]
    mean, variance = process.predict(new)
    assert_allclose(mean[:, 0], g[30:] @ mu + gain @ (y - g[:30] @ mu), atol=1e-5)
    assert_allclose(variance[:, 0], covariance.diagonal(), atol=1e-5)
    assert_allclose(process.covariance(new, new), covariance, atol=1e-5)


def test_leave_one_out_matches_leaving_each_out(runs):
    x, y = runs
    given = {"kernel": "matern52", "trend": "linear", "variance": 1.0, "nugget": 0.01}
    settings = EmulatorSettings.read(given | {"lengths": 0.7})
    held_out = fit_process(x, y, settings).held_out
    for i in range(len(x)):
        rest = np.arange(len(x)) != i
        direct = fit_process(x[rest], y[rest], settings).emulator.predict(x[[i]])
        assert_allclose([part[i, 0] for part in held_out], np.ravel(direct), rtol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
def test_correlations_are_right_to_rounding(kernel):
    a, b = np.random.default_rng(4).normal(size=(2, 40, 7)) * np.geomspace(1e-3, 9, 40)[:, None]
    assert_allclose(
        kernel_named(kernel, 1.9).correlation(a, b), correlation(kernel, a, b), 0, 1e-14
    )


def test_input_bends_against_expm1():
    x, bends = np.linspace(-0.5, 0.5, 50)[:, None], np.array([-4, -1e-9, 0.3, 4])
    found = coordinates(np.tile(x, 5), np.append(bends, 0), np.full(5, 2.0))
    assert_allclose(found, 2 * np.hstack([np.expm1(bends * x) / bends, x]), rtol=1e-14)


def test_logarithms_against_numpy():
    values = np.concatenate([np.geomspace(1e-300, 1e300, 9001), np.linspace(0.5, 2, 3001)])
    take_logs(found := values.copy())
    assert_allclose(found, np.log(values), rtol=1e-15)


def process_of(x, rate, nugget):
    d = x.shape[1]
    shape = (np.zeros(d), np.ones(d), "gaussian", 2.0, np.full(d, rate), np.zeros(d))
    return Process(x, np.sin(x.sum(axis=1)), *shape, np.empty((0, 2), int), 1.0, nugget)


def test_a_tiny_variance_against_sixty_digits():
    x, new = np.split(np.random.default_rng(5).random(35).round(6), [30])
    with localcontext(prec=60):
        both = np.array([*map(Decimal, np.append(x, new))])
        joint = np.exp(-((both[:, None] - both) ** 2)) + np.diag([Decimal("4e-13")] * 35)
        for _ in x:
            joint = joint[1:, 1:] - np.outer(joint[0, 1:], joint[0, 1:]) / joint[0, 0]
    variance = process_of(x[:, None], 1.0, 4e-13).predict(new[:, None]).variance[:, 0]
    assert_allclose(variance, joint.diagonal().astype(float), rtol=0.01)


@pytest.mark.parametrize(("d", "rate"), [(2, 0.5), (10, 1.0)])
@pytest.mark.parametrize("nugget", [1e-5, 1e-4, 1e-2])
def test_rounding_is_lost_in_the_error_with_many_runs(d, rate, nugget):
    x, new = np.split(np.random.default_rng(6).random((400, d)), [300])
    across = correlation("gaussian", rate * x, rate * new)
    among = correlation("gaussian", rate * x, rate * x) + nugget * np.eye(300)
    process, gain = process_of(x, rate, nugget), np.linalg.solve(among, across)
    mean, variance = (part[:, 0] for part in process.predict(new))
    assert_allclose(variance, 1 + nugget - (gain * across).sum(axis=0), rtol=0.05)
    assert (np.abs(mean - process.y @ gain) < 0.05 * np.sqrt(variance)).all()


def test_with_many_runs_the_gradient_is_within_a_small_share_of_its_own_error():
    x = np.random.default_rng(7).random((300, 3))
    y, g = np.abs(x - 0.4).sum(axis=1, keepdims=True), np.ones((300, 1))
    likelihood = Likelihood(x, y, g, g, kernel_named("matern52", 2), np.eye(3), False)
    at = np.array([0.2, -0.3, 0.5, -8.0])
    numeric = optimize.approx_fprime(at, lambda p: likelihood.at(p, np.ones(1)).value, 1e-6)
    gradient, information = likelihood.derivatives(likelihood.at(at, np.ones(1)))
    assert (np.abs(gradient - numeric) < 0.5 * np.sqrt(information.diagonal())).all()


def test_the_held_out_score_is_that_of_leaving_each_out(runs):
    (x, y), ones = runs, np.ones((30, 1))
    likelihood = Likelihood(x, y[:, None], ones, ones, GAUSSIAN, np.eye(3), False)
    bordered = np.block([[correlation("gaussian", x, x) + 1e-3 * np.eye(30), ones], [ones.T, 0]])
    misses, sds = np.empty((2, 30))
    for i, rest in enumerate(~np.eye(30, 31, dtype=bool)):
        gain = np.linalg.solve(bordered[np.ix_(rest, rest)], bordered[i, rest])
        misses[i], sds[i] = (
            y[i] - gain[:-1] @ y[rest[:-1]],
            (1.001 - gain @ bordered[i, rest]) ** 0.5,
        )
    scale = stats.t.fit(misses / sds, fdf=4, floc=0)[2]
    score = likelihood.held_out_score(likelihood.at(np.log([1, 1, 1, 1e-3]), np.ones(1)))
    assert_allclose(score, -stats.t.logpdf(misses, 4, scale=scale * sds).sum(), atol=0.01)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize("kind", [Likelihood, SharedLikelihood])
def test_likelihood_gradient_against_finite_differences(runs, kernel, restricted, kind):
    x, y = runs
    values = np.column_stack([y, np.exp(x[:, 0] * x[:, 2])])[:, : 1 + (kind is SharedLikelihood)]
    g, named = regressors(x, polynomial(np.arange(3), 1)), kernel_named(kernel, 1.9)
    likelihood = kind(x - 0.5, values, np.ones((30, 1)), g, named, np.eye(3), True, restricted)
    at = np.array([0.2, -0.3, 0.5, 0.4, -0.6, 0.1, -4.0])
    numeric = optimize.approx_fprime(at, lambda p: likelihood.at(p, np.ones(1)).value, 1e-6)
    analytic = likelihood.derivatives(likelihood.at(at, np.ones(1)))[0]
    assert_allclose(analytic, numeric, atol=2e-3)


@pytest.mark.parametrize("estimator", ["ml", "reml"])
def test_one_length_is_the_maximum_of_the_likelihood(runs, estimator):
    x, y = runs
    given = {"kernel": "gaussian", "trend": "constant", "lengths": "one", "nugget": 1e-6}
    settings = EmulatorSettings.read(given | {"estimator": estimator, "warp": False})
    freedom = 30 - (estimator == "reml")

    def deviance(length):
        inverse = np.linalg.inv(correlation("gaussian", x / length, x / length) + 1e-6 * np.eye(30))
        residual = y - inverse.sum(axis=0) @ y / inverse.sum()
        value = freedom * np.log(residual @ inverse @ residual) - np.linalg.slogdet(inverse)[1]
        return value + (estimator == "reml") * np.log(inverse.sum())

    best = optimize.minimize_scalar(deviance, bounds=(0.2, 5)).x
    assert_allclose(1 / fit_process(x, y, settings).emulator.rates, best, rtol=0.03)


@pytest.mark.parametrize("kernel", KERNELS[:-1])
def test_gradient_of_the_mean(runs, kernel):
    x, y = runs
    settings = EmulatorSettings(kernel=kernel, trend="quadratic")
    process, at = fit_process(x, y, settings).emulator, np.array([0.3, 0.6, 0.45])
    numeric = optimize.approx_fprime(at, lambda p: process.predict(p[None]).mean[0, 0], 1e-5)
    assert_allclose(process.gradient(at[None])[0], numeric, atol=2e-3)


@pytest.mark.parametrize(("criterion", "penalty"), [("aic", 2.0), ("bic", np.log(80))])
def test_no_single_step_improves_a_stepwise_trend(criterion, penalty):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, (80, 4))
    y = x[:, 0] - 2 * x[:, 1] * x[:, 3] + rng.normal(0, 0.1, 80)
    chosen = {tuple(term) for term in trend_terms(criterion, x, y, np.arange(4))}

    def score(terms):
        squares = np.linalg.lstsq(regressors(x, np.array(sorted(terms))), y)[1][0]
        return 80 * np.log(squares) + penalty * len(terms)

    assert {(-1, 0), (1, 3)} <= chosen
    others = [chosen ^ {tuple(term)} for term in polynomial(np.arange(4), 2)[1:]]
    assert score(chosen) <= min(map(score, others))


def test_linear_model_is_least_squares(runs):
    (x, y), new = runs, np.array([[0.1, 0.9, 0.5]])
    fit = fit_process(x, y, EmulatorSettings(model="linear", trend="linear"))
    g, at = np.column_stack([np.ones(30), x]), np.append(1, new)
    beta, squares = np.linalg.lstsq(g, y)[:2]
    variance = squares[0] / 26 * (1 + at @ np.linalg.solve(g.T @ g, at))
    found = fit.warp.moments(*(part[0] for part in fit.emulator.predict(new)))
    assert_allclose(np.ravel(found), [at @ beta, variance], rtol=1e-6)


def test_active_inputs_and_grouped_lengths():
    x = np.random.default_rng(3).random((80, 6))
    y = 3 * x[:, 0] + np.exp(x[:, 4]) + 0.02 * np.sin(40 * x[:, 2])
    active = fit_process(x, y, EmulatorSettings(active="bic")).emulator
    assert {0, 4} <= set(np.flatnonzero(active.rates)) < set(range(6))
    assert active.nugget * active.variance > 1e-6
    rates = fit_process(x, y, EmulatorSettings(lengths="grouped", groups=3)).emulator.rates
    assert len(set(rates)) == 3
    assert rates[0] == rates[4]


def test_inputs_are_dropped_from_the_correlation_only_where_that_costs_nothing(monkeypatch):
    def fitted(x):
        y = np.sin(3 * x[:, 0] * x[:, 4]) + 0.01 * np.cos(4 * x[:, 2])
        fit = fit_process(x[:150], y[:150], EmulatorSettings())
        mean = fit.warp.inverse(fit.emulator.predict(x[150:]).mean[:, 0])
        return fit.emulator.rates == 0, np.std(mean - y[150:])

    designs = np.random.default_rng(8).random((10, 650, 6))
    dropped, errors = zip(*map(fitted, designs), strict=True)
    monkeypatch.setattr(Search, "without_idle_inputs", lambda _, held: held)
    assert np.all(np.array(errors) < [1.2 * fitted(x)[1] for x in designs])
    assert np.mean(dropped, axis=0)[[1, 3, 5]].min() >= 0.5
