"""Every criterion against the plain triple sum of Jackson (2018), equation 6.3.29."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hmwidgets as hm
from hmwidgets import experiments as x
from hmwidgets.study.experiments import Experiments

SD, DRAWS = 0.2, 20_000
CUT = x.SpaceCutOut()


def implausibilities(f, variance=SD**2, df=None, correlation=0.0, lasting=1.0):
    """Return the implausibility of each point (columns) for 60 observations per truth (rows)."""
    rng, f = np.random.default_rng(7), np.asarray(f)
    variance = np.broadcast_to(variance, f.shape)
    truth = np.repeat(np.arange(len(f)), 60)
    shared = correlation * lasting
    noise = rng.standard_normal((len(truth), f.shape[1])) * np.sqrt(1 - shared)
    noise += rng.standard_normal((len(truth), 1)) * np.sqrt(shared)
    if df:
        noise = rng.standard_t(df, noise.shape) * np.sqrt((df - 2) / df)
    z = f[truth] + np.sqrt(variance[truth]) * noise
    each = [np.abs(z[:, [i]] - f[:, i]) / np.sqrt(variance[:, i]) for i in range(f.shape[1])]
    return np.max(each, axis=0)


def cut(implausibility):
    return (implausibility > 3).mean(axis=1)


def resolved(implausibility, values):
    """Return 1 - the ratio of determinants, each made unbiased."""
    values = np.asarray(values)

    def determinant(kept):
        count = kept.sum(axis=1)
        centred = (values - (kept @ values / np.maximum(count, 1)[:, None])[:, None]) * kept[
            ..., None
        ]
        divisor = np.prod([count - 1 - i for i in range(values.shape[1])], axis=0)
        return np.linalg.det(centred.mT @ centred) / np.where(
            count > values.shape[1], divisor, np.nan
        )

    each = 1 - determinant(implausibility <= 3) / determinant(np.ones((1, len(values)), bool))
    return np.nan_to_num(each, nan=np.nanmean(each))


def agrees(utility, each):
    error = each.std() * np.sqrt(1 / len(each) + 1 / DRAWS)
    assert utility == pytest.approx(each.mean(), abs=4 * error + 1e-4)
    assert error < 0.004


def weighted(i, p):
    weights = np.where(p.a <= 0.3, 4, 1) * np.where(p.c >= 0.5, 3, 1)
    return (i > 3) @ weights / weights.sum()


CRITERIA = {
    "space": (CUT, lambda i, p, y: cut(i)),
    "log": (x.Log(CUT, 0.05), lambda i, p, y: np.log((0.05 + cut(i)) / 0.05) / np.log(21)),
    "remaining": (
        x.LogRemaining(CUT, 1e-3),
        lambda i, p, y: np.log(1.001 / (1.001 - cut(i))) / np.log(1001),
    ),
    "power": (x.Power(CUT, 3), lambda i, p, y: cut(i) ** 3),
    "cubic": (
        x.ShiftedPower(CUT, -0.6, 3),
        lambda i, p, y: ((cut(i) - 0.6) ** 3 + 0.6**3) / (0.4**3 + 0.6**3),
    ),
    "regions": (
        x.SpaceCutOut([x.Within("a", upper=0.3), x.Within("c", 0.5, weight=3)]),
        lambda i, p, y: weighted(i, p),
    ),
    "smooth weights": (
        x.SpaceCutOut(lambda columns: columns["b"] ** 2),
        lambda i, p, y: (i > 3) @ p.b.to_numpy() ** 2 / (p.b**2).sum(),
    ),
    "ramp": (x.SpaceCutOut(worth=x.Ramp(2, 6)), lambda i, p, y: ((i - 2) / 4).clip(0, 1).mean(1)),
    "steps": (
        x.SpaceCutOut(worth=lambda i: 1.0 * (i > 2) + 3 * (i > 5)),
        lambda i, p, y: ((i > 2) + 3 * (i > 5)).mean(axis=1) / 4,
    ),
    "one input": (x.Resolution("a"), lambda i, p, y: resolved(i, p[["a"]])),
    "inputs": (x.Resolution(["a", "b", "c"]), lambda i, p, y: resolved(i, p)),
    "outputs": (x.Resolution(["q", "t"]), lambda i, p, y: resolved(i, y[["q", "t"]])),
    "mixture": (
        x.Power(0.3 * CUT + 0.7 * x.Resolution("a"), 2),
        lambda i, p, y: (0.3 * cut(i) + 0.7 * resolved(i, p[["a"]])).clip(0) ** 2,
    ),
}


@pytest.fixture(scope="module", params=[("s",), ("s", "r")], ids="+".join)
def design(request, outputs):
    return request.param, implausibilities(outputs[list(request.param)])


@pytest.mark.parametrize("name", CRITERIA)
def test_criterion_agrees_with_the_triple_sum(name, design, outputs, points):
    (criterion, plain), (names, implausibility) = CRITERIA[name], design
    experiments = Experiments(outputs, SD, points=points, draws=DRAWS)
    agrees(experiments.utility(names, criterion), plain(implausibility, points, outputs))


def test_distribution_over_observations(design, outputs):
    (*given, last), implausibility = design
    ours = Experiments(outputs, SD, draws=DRAWS).distribution(given=given)[last]
    assert stats.ks_2samp(ours.round(9), cut(implausibility).round(9)).statistic < 0.025


@pytest.mark.parametrize("names", [["s"], ["p", "q"]])
@pytest.mark.parametrize("criterion", [CUT, x.Power(CUT, 1)], ids=["closed", "drawn"])
@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        ({"sd": 0.4, "df": 3, "cutoff": 1.5}, {"variance": 0.16, "df": 3}),
        ({"sd": 0.1, "repeat_sd": 0.6, "repeats": 4}, {"variance": 0.1}),
        ({"sd": 0.4, "correlation": 0.9, "cutoff": 1.0}, {"variance": 0.16, "correlation": 0.9}),
        (
            {"sd": 0.3, "repeat_sd": 0.3, "correlation": 0.9, "cutoff": 1.0},
            {"variance": 0.18, "correlation": 0.9, "lasting": 0.5},
        ),
    ],
    ids=["student", "repeats", "correlated", "partly correlated"],
)
def test_kinds_of_error(ours, plain, criterion, names, outputs):
    each = (implausibilities(outputs[names], **plain) > ours.get("cutoff", 3)).mean(axis=1)
    agrees(Experiments(outputs, draws=DRAWS, **ours).utility(names, criterion), each)


@pytest.mark.parametrize("names", [["s"], ["s", "r"]])
def test_emulator_variance_enters_observation_and_implausibility(names, outputs, points):
    sd = 0 * outputs + 0.5 * points[["c"]].to_numpy() ** 2
    ours = Experiments(outputs, SD, emulator_sd=sd, draws=DRAWS).utility(names)
    agrees(ours, cut(implausibilities(outputs[names], SD**2 + sd[names].to_numpy() ** 2)))


def test_drawn_simulators_count_equally(outputs):
    tables = [outputs, 0.5 * outputs]
    each = np.concatenate([cut(implausibilities(table[["s", "r"]])) for table in tables])
    agrees(Experiments(tables, SD, draws=DRAWS).utility(["s", "r"]), each)


def test_choosing_a_candidate_twice_doubles_its_repeats(outputs):
    experiments = Experiments(outputs, 0.1, repeat_sd=0.5, repeats=2, draws=DRAWS)
    each = cut(implausibilities(outputs[["p", "s"]], 0.01 + 0.25 / np.array([6, 4])))
    agrees(experiments.utility({"p": 3, "s": 2}), each)
    agrees(experiments.utility({"p": 3, "s": 2}, x.Power(CUT, 2)), each**2)


def test_costs(outputs):
    experiments = Experiments(
        outputs,
        SD,
        cost=lambda name: 3.0 if name == "s" else 1.0,
        cost_sd={"s": 1.5},
        setups={"lab": {"s": 2, "r": 2}, "van": {"p": 9}},
        other_costs={"dose": {"r": 5}},
        draws=DRAWS,
    )
    learnt, names = cut(implausibilities(outputs[["s", "r"]])), ["s", "r"]
    price = stats.lognorm(np.sqrt(np.log(1.25)), scale=3 / np.sqrt(1.25))
    assert (price.mean(), price.std()) == pytest.approx((3, 1.5))
    cost = price.rvs(len(learnt), random_state=1) + 1 + 2
    agrees(experiments.utility(names, x.PerCost(CUT)), learnt / cost)
    agrees(experiments.utility(names, x.PerCost(x.Power(CUT, 2), 0.5)), learnt**2 / cost**0.5)
    agrees(experiments.utility(names, CUT - 0.01 * x.Cost("dose")), learnt - 0.05)
    soft = x.Custom(lambda v, c, dose: v * np.exp(-c / 20) / dose, CUT, x.Cost(), x.Cost("dose"))
    agrees(experiments.utility(names, soft), learnt * np.exp(-cost / 20) / 5)


def closed_form(f, sd, cutoff=3.0, law=stats.norm):
    d = (np.asarray(f)[:, None] - np.asarray(f)) / sd
    return 1 - (law.cdf(d + cutoff) - law.cdf(d - cutoff)).prod(axis=2).mean()


@pytest.mark.parametrize("seed", range(12))
def test_closed_form_holds_for_awkward_outputs(seed):
    rng = np.random.default_rng(seed)
    n, sd, cutoff = rng.integers(2, 150), 10 ** rng.uniform(-3, 1), rng.uniform(1, 4)
    columns = [rng.standard_cauchy(n) ** 3, rng.integers(0, 3, n), np.ones(n), 1e6 + rng.random(n)]
    table, df = pd.DataFrame(np.column_stack(columns)), [None, 4][seed % 2]
    law = stats.t(4, scale=np.sqrt(0.5)) if df else stats.norm
    table[0] = table[0].clip(-1e8, 1e8)
    ranking = hm.rank_experiments(table, sd, cutoff=cutoff, df=df)
    expected = [closed_form(table[[c]], sd, cutoff, law) for c in ranking.index]
    assert_allclose(ranking["utility"], expected, atol=5e-4)
    assert ranking["utility"].is_monotonic_decreasing
    choice = hm.choose_experiments(table, sd, 3, cutoff=cutoff, df=df)
    assert choice.utility == pytest.approx(
        closed_form(table[choice.chosen], sd, cutoff, law), abs=3e-4
    )


def test_many_points_agree_with_the_normal_limit():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((6000, 3)))
    kept = 2 * stats.norm.cdf(3 * 0.2 / np.sqrt(2 + 0.2**2)) - 1
    choice = hm.choose_experiments(table, 0.2, 2)
    assert choice.utility == pytest.approx(1 - kept**2, abs=4 * choice.standard_error)
    assert choice.standard_error < 0.003


def test_an_unrelated_experiment_resolves_nothing():
    rng = np.random.default_rng(0)
    points, table = pd.DataFrame(rng.random((1500, 8))), pd.DataFrame({"y": rng.random(1500)})
    utility = Experiments(table, 0.01, points=points).utility("y", x.Resolution(range(8)))
    assert abs(utility) < 0.1


def test_resolution_is_on_the_scale_of_each_input(outputs, points):
    inputs = {"a": (1, np.exp(9), "log"), "b": (0, 1), "c": (0, 1)}
    table = outputs.join(points.assign(a=np.exp(9 * points.a)))
    assert_allclose(
        Experiments(table, SD, inputs=inputs).resolution(),
        Experiments(outputs, SD, points=points).resolution(),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("criterion", "given"),
    [(CUT, ()), (CUT, "r"), (x.LogRemaining(CUT), ()), (x.Resolution("a"), ())],
)
def test_standard_error_is_the_spread_over_new_samples(criterion, given, model):
    rows = []
    for seed in range(25):
        points = pd.DataFrame(np.random.default_rng(seed).random((300, 3)), columns=list("abc"))
        experiments = Experiments(model(points), SD, points=points, draws=600, seed=seed)
        rows.append(experiments.rank(criterion, given=given, among="s").iloc[0])
    table = pd.DataFrame(rows)
    assert 0.6 < table["standard_error"].mean() / table["utility"].std() < 1.7


@pytest.mark.parametrize("criterion", [CUT, x.Power(CUT, 2)])
def test_near_ties_share_a_rank(criterion):
    u = np.random.default_rng(3).random((400, 2))
    table = pd.DataFrame(
        {"one": u[:, 0], "twin": u[:, 1], "poor": u[:, 0] / 2, "best": 3 * u[:, 1]}
    )
    ranks = hm.rank_experiments(table, 0.05, criterion=criterion)["rank"]
    assert ranks.to_dict() == {"best": 1, "one": 2, "twin": 2, "poor": 4}
