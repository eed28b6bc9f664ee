from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import hmwidgets as hm
from hmwidgets.emulate.fit_network import _untrained, _with_error_model
from hmwidgets.emulate.protocol import echoes
from hmwidgets.emulate.warp import normal_scores


def points(n, seed=0, names="abc"):
    return pd.DataFrame(np.random.default_rng(seed).random((n, len(names))), columns=list(names))


def outputs(x):
    return pd.DataFrame(
        {"wave": np.sin(4 * x.a) + x.b * x.c, "steep": np.exp(5 * x.a - np.sin(3 * x.b))}
    )


def error(mean, truth):
    return (((mean - truth) ** 2).mean() ** 0.5 / truth.std()).max()


@pytest.fixture(scope="module")
def fitted():
    return hm.fit_emulators(points(60), outputs(points(60)), inputs=dict.fromkeys("abc", (0, 1)))


def wrapped_sklearn(x, y):
    model = GaussianProcessRegressor(RBF(0.8), alpha=1e-8, optimizer=None).fit(x, y)
    return lambda new: model.predict(new, return_std=True)


@pytest.mark.parametrize(
    "choice",
    [{}, {"kernel": "matern32"}, {"separable": True}, {"emulator": wrapped_sklearn}],
    ids=["default", "matern", "separable", "own"],
)
def test_accurate_honest_and_indifferent_to_the_order_of_runs(choice):
    x, new = points(60), points(1000, 1)
    emulators = hm.fit_emulators(x, outputs(x), **choice)
    mean, (lower, upper) = emulators.predict(new).mean, emulators.interval(new, 0.99)
    assert error(mean, outputs(new)) < 0.15
    assert ((outputs(new) < lower) | (outputs(new) > upper)).mean().max() < 0.03
    assert error(emulators.predict(x).mean, outputs(x)) < 0.01
    again = hm.fit_emulators(x[::-1], outputs(x)[::-1], **choice).predict(new).mean
    assert error(again, mean) < 1e-6


@pytest.mark.parametrize("unit", [1e-13, 1e16])
def test_units_do_not_matter(fitted, unit):
    scaled = hm.fit_emulators(points(60) * 1e3, outputs(points(60)) * unit)
    expected, found = fitted.predict(points(50, 1)), scaled.predict(points(50, 1) * 1e3)
    assert error(found.mean / unit, expected.mean) < 1e-4
    assert_allclose(found.sd / unit, expected.sd, rtol=0.05)


def test_a_bowl_with_a_kink_gets_a_quadratic_trend():
    def bowl(x):
        return pd.DataFrame({"y": 50 * (x.a - x.b) ** 2 + 30 * x.b * x.c + abs(x.a - 0.4)})

    x, new = points(50), points(500, 1)
    chosen, linear = (hm.fit_emulators(x, bowl(x), trend=trend) for trend in ("auto", "linear"))
    assert "quadratic trend" in chosen.diagnostics.emulator["y"]
    assert error(chosen.predict(new).mean, bowl(new)) < error(linear.predict(new).mean, bowl(new))


def test_a_dozen_runs_do_not_make_a_warp_overconfident():
    def forrester(x):
        return pd.DataFrame({"y": (6 * x.a - 2) ** 2 * np.sin(12 * x.a - 4)})

    new = pd.DataFrame({"a": np.linspace(0, 1, 400)})
    for seed in range(20):
        x = pd.DataFrame({"a": (np.arange(13) + np.random.default_rng(seed).random(13)) / 13})
        lower, upper = hm.fit_emulators(x, forrester(x)).interval(new, 0.99)
        assert ((forrester(new) < lower) | (forrester(new) > upper)).y.mean() < 0.1


@pytest.mark.parametrize("choice", [{}, {"separable": True}])
@pytest.mark.parametrize("digits", [[11], [5], [6, 9]])
def test_runs_repeated_but_for_rounding_count_once(digits, choice):
    x, new, box = points(20), points(200, 1), dict.fromkeys("abc", (0, 1))
    again = pd.concat([x, *map(x.round, digits)], ignore_index=True)
    once, twice = (
        hm.fit_emulators(runs, outputs(runs), inputs=box, **choice) for runs in (x, again)
    )
    assert (twice.diagnostics.runs == 20).all()
    assert_allclose(twice.predict(new).sd.median(), once.predict(new).sd.median(), rtol=0.3)


def test_close_runs_in_a_tiny_region_are_not_taken_for_repeats():
    x = np.vstack([points(30), 0.5 + 1e-7 * points(30, 1)])
    assert echoes(x, x[:, :1]).sum() <= 2


def test_a_stepwise_trend_of_a_constant_output():
    y = pd.DataFrame({"y": np.full(20, 3.0)})
    assert_allclose(hm.fit_emulators(points(20), y, model="linear").predict(points(5, 1)).mean, 3)


def test_an_exact_line_stays_exact_with_many_runs():
    x, new = points(300), points(100, 1)
    mean, sd = hm.fit_emulators(x, pd.DataFrame({"y": 0.3 * x.a - x.b / 7})).predict(new)
    assert (abs(mean.y - (0.3 * new.a - new.b / 7)) < sd.y).all()


def test_an_exact_logarithm_stays_honest_beyond_the_runs():
    x, new = points(60), points(1000, 1)
    emulators = hm.fit_emulators(x, {"y": np.exp(5 * x.a - 2 * x.b)})
    lower, upper = emulators.interval(new, 0.99)
    assert np.exp(5 * new.a - 2 * new.b).between(lower.y, upper.y).all()


def test_density_integrates_to_the_quantiles():
    x = points(15)
    emulators = hm.fit_emulators(x, np.exp(3 * outputs(x)[["wave"]]))
    at = points(1, 5)
    grid = np.linspace(*(emulators.quantile(at, share).wave[0] for share in (0.1, 0.8)), 2001)
    logs = emulators.log_density(pd.concat([at] * 2001), {"wave": grid})
    assert integrate.trapezoid(np.exp(logs.wave), grid) == pytest.approx(0.7, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_rises_strictly_and_can_be_undone(seed):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(200) < 0.4, 0.0, rng.lognormal(0, 2, 200))
    warp, grid = normal_scores(y), np.linspace(-y.max(), 2 * y.max(), 3000)
    assert (np.diff(warp.forward(grid)) > 0).all()
    assert_allclose(warp.inverse(warp.forward(grid)), grid, atol=1e-5 * y.max())


def test_validation_against_direct_formulas(fitted):
    x = points(25, 2)
    line = hm.fit_emulators(points(30), outputs(points(30))[["wave"]], warp=False)
    (mean, sd), truth = line.predict(x), outputs(x)[["wave"]]
    gap = (mean - truth).wave.to_numpy()
    row = line.validate(x, truth).loc["wave"]
    assert_allclose(line.errors(x, truth), (mean - truth) / sd, rtol=1e-6)
    assert row.rmse == pytest.approx(np.sqrt(np.mean(gap**2)))
    distance = gap @ np.linalg.solve(line.covariance(x, "wave"), gap)
    assert row.mahalanobis == pytest.approx(distance, rel=1e-3)
    assert list(fitted.diagnostics.verdict) == ["good", "good"]
    wrong = fitted.validate(x, outputs(x) + 1)
    assert (wrong.verdict == "unreliable").all()
    assert "overconfident" in wrong.reason.iloc[0]


def test_noise_is_called_weak():
    noise = {"y": np.random.default_rng(1).normal(size=60)}
    assert hm.fit_emulators(points(60), noise).diagnostics.verdict.item() == "weak"


def test_sensitivity_of_a_known_function():
    x = points(50)
    y = {"y": 2 * x.a + 12**0.5 * (x.b - 0.5) * (x.c - 0.5)}
    emulators = hm.fit_emulators(x, y, inputs=dict.fromkeys("abc", (0, 1)))
    assert_allclose(emulators.variance_shares().y, [0.8, 0, 0], atol=0.01)
    assert_allclose(emulators.variance_shares(total=True).y, [0.8, 0.2, 0.2], atol=0.01)
    effect = emulators.main_effects().loc["a"].y
    assert_allclose(effect, 2 * effect.index, atol=0.01)


def test_separable_outputs_share_errors():
    x = points(30)
    wave = outputs(x).wave
    y = pd.DataFrame({"up": wave, "down": 3 - 2 * wave + x.a, "other": np.cos(6 * x.c)})
    emulators = hm.fit_emulators(x, y, separable=True)
    assert emulators.correlation.loc["up", "down"] == pytest.approx(-1, abs=1e-6)
    sd = emulators.predict(points(9, 1)).sd
    assert_allclose(sd.down / sd.up, 2, rtol=1e-4)
    assert np.ptp(sd.other / sd.up) < 1e-6


def test_awkward_runs():
    x = points(20).assign(c=0.5)
    y = pd.DataFrame({"flat": 7.0, "line": 3 * x.a - x.b, "gaps": np.sin(x.a).mask(x.b > 0.8)})
    emulators = hm.fit_emulators(pd.concat([x, x[:5]]), pd.concat([y, y[:5]]))
    new = points(10, 1).assign(c=0.5)
    mean, sd = emulators.predict(new)
    assert_allclose(mean, np.column_stack([[7] * 10, 3 * new.a - new.b, np.sin(new.a)]), atol=2e-3)
    assert sd.line.max() < 1e-6
    assert emulators.diagnostics.verdict["flat"] == "constant"
    assert "No run varies 'c'" in repr(emulators)


def test_fewer_runs_than_inputs_are_not_trusted():
    x = points(5, names="abcdefgh")
    emulators = hm.fit_emulators(x, {"y": x.sum(axis=1)})
    assert emulators.diagnostics.verdict.item() == "unreliable"
    assert "cannot tell apart" in repr(emulators)


def test_a_time_series_goes_through_a_basis():
    def series(x):
        t = np.linspace(0, 1, 1500)
        return pd.DataFrame(np.exp(-np.outer(1 + 3 * x.a, t)) + np.outer(x.b, np.sin(6 * t)))

    emulators, new = hm.fit_emulators(points(40), series(points(40))), points(100, 1)
    (mean, sd), truth = emulators.predict(new), series(new).to_numpy()
    assert "basis" in emulators.diagnostics.emulator.iloc[5]
    assert np.abs(mean.to_numpy() - truth).max() < 0.01
    assert (np.abs(mean.to_numpy() - truth) > 3.3 * sd.to_numpy() + 1e-12).mean() < 0.03


def test_the_network_is_accurate_and_honest():
    x, new = points(900), points(2000, 1)
    emulators = hm.fit_emulators(x, outputs(x), model="network")
    lower, upper = emulators.interval(new, 0.99)
    assert error(emulators.predict(new).mean, outputs(new)) < 0.03
    assert ((outputs(new) < lower) | (outputs(new) > upper)).mean().max() < 0.03


def test_the_networks_error_scale_stays_near_that_of_the_runs():
    rng = np.random.default_rng(0)
    x, latent = rng.random((300, 3)), rng.normal(size=(300, 2))
    wild = _untrained(x, 2, rng)
    wild = replace(wild, spread=100 * wild.spread, log_scale_limits=np.tile([[-30.0], [30.0]], 2))
    assert wild.predict(x).variance.max() > 1e4
    assert _with_error_model(wild, x, x, latent).predict(x).variance.max() < 10


def test_unequal_replicates_give_the_mean_and_the_scatter():
    rng = np.random.default_rng(4)
    x = points(40, names="ab").loc[np.repeat(np.arange(40), rng.integers(1, 40, 40))]
    y = pd.DataFrame({"y": rng.normal(5 * x.a, 0.1 + 0.5 * x.b)})
    new = 0.1 + 0.8 * points(200, 1, "ab")
    mean, sd = hm.fit_emulators(x.reset_index(drop=True), y).predict(new)
    assert_allclose(mean.y, 5 * new.a, atol=0.15)
    assert_allclose(sd.y, 0.1 + 0.5 * new.b, rtol=0.35)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (points(10), outputs(points(9)), {}, "10 rows but y has 9"),
        (points(10), outputs(points(10))[::-1], {}, "different orders"),
        (points(2), outputs(points(2)), {}, "3 or more different inputs"),
        (points(10).mask(points(10) > 0.9), outputs(points(10)), {}, "no finite value"),
        (points(10), outputs(points(10)), {"kernal": "gaussian"}, "Did you mean 'kernel'"),
        (points(5), outputs(points(5)), {"trend": "quadratic"}, "simpler trend"),
        (points(10), outputs(points(10)), {"emulator": lambda x, y: len}, "must return a pair"),
    ],
)
def test_bad_input(x, y, options, message):
    with pytest.raises(hm.InputError, match=message):
        hm.fit_emulators(x, y, **options)
