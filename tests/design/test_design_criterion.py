"""Psi against nested Monte Carlo, and the exchange search against brute force."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf
from scipy.stats import multivariate_normal, spearmanr

from hmwidgets.design.criterion import Windows
from hmwidgets.design.exchange import Beliefs
from hmwidgets.design.first_wave import Prior
from hmwidgets.design.forecast import forecast
from hmwidgets.design.outlook import Outlook
from hmwidgets.design.space_filling import latin_hypercube
from hmwidgets.emulate.emulator_set import EmulatorSet, Output
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.network import Network
from hmwidgets.emulate.process import Process
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.warp import Warp
from hmwidgets.match.budget import affordable
from hmwidgets.match.rules import Joint, Textbook
from hmwidgets.problem.goals import Goals

POINTS = np.random.default_rng(0).random((150, 2))
DESIGN = np.random.default_rng(1).random((6, 2))
NO_BOUNDARY = np.empty((0, 2))


def simulator(x):
    a, b = x.T
    return np.column_stack([np.sin(3 * a) + b, 4 * a * b + 1, np.cos(4 * b) - a])


def emulators(count, bend=None):
    x, members, outputs = latin_hypercube(8, 2, np.random.default_rng(2)), [], []
    for j, y in enumerate(simulator(x).T[:count]):
        warp = Warp.line(0.3, 2.0) if bend is None else Warp.family(y).weighted(bend)
        shape = ("gaussian", 2, np.array([2.0 + j, 2.5]), np.zeros(2), np.array([[-1, -1]]))
        members.append(Process(x, warp.forward(y), np.zeros(2), np.ones(2), *shape, 0.1, 1e-4))
        outputs.append(Output(j, 0, warp, 1.5, (y.min(), y.max(), y.std()), ""))
    return EmulatorSet(tuple(members), tuple(outputs))


def goals(count, side=(0, 0, 0)):
    parts = ([1.3, 1.9, -0.7], [0.08, 0.2, 0.15], [3, 2.5, 3], side)
    return Goals(*(np.array(part, float)[:count] for part in parts))


def nested_monte_carlo(rule, design, keeps, draws):
    """Draw the runs, update, cut by the rule itself, and then draw the simulator at each point."""
    rng, members, count = np.random.default_rng(3), rule.emulators, len(rule.goals.sd)
    now = members.latent(POINTS)
    means, left = np.empty((draws, *now.mean.shape)), np.empty_like(now.variance)
    for j in range(count):
        among, across = members.covariance(design, design, j), members.covariance(design, POINTS, j)
        weights = np.linalg.solve(among, across)
        surprises = rng.multivariate_normal(np.zeros(len(design)), among, draws)
        means[..., j] = now.mean[:, j] + surprises @ weights
        left[:, j] = now.variance[:, j] - (weights * across).sum(axis=0)
    updated = Prediction(means.reshape(-1, count), np.tile(left, (draws, 1)))
    kept = keeps(rule.scores(updated).reshape(draws, -1))
    latent = updated.mean + np.sqrt(updated.variance) * rng.standard_normal(updated.mean.shape)
    truth = members.unwarp(Prediction(latent, 0 * latent)).mean
    match = rule.goals.met(truth).all(axis=1).reshape(draws, -1)
    return np.mean([kept != match, kept, kept & match, match], axis=2)


RULES = {
    "one output": Textbook(emulators(1), goals(1), (3.0,)),
    "three outputs": Textbook(emulators(3), goals(3), (3.0,)),
    "another cutoff": Textbook(emulators(2), goals(2), (2.0,)),
    "one-sided": Textbook(emulators(2), goals(2, (1, -1)), (3.0,)),
    "second maximum": Textbook(emulators(3), goals(3), (None, 2.5)),
    "credible": Textbook(emulators(2), goals(2), (2.8,), credible=True),
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_psi_and_its_terms_match_nested_monte_carlo(rule):
    (terms,) = Outlook.of(rule, POINTS).terms(POINTS, DESIGN, [len(DESIGN)])
    draws = nested_monte_carlo(rule, DESIGN, lambda scores: scores <= 1, 6000)
    error = draws.std(axis=1) / np.sqrt(draws.shape[1])
    assert (np.abs(np.mean([terms.loss, *terms], axis=1) - draws.mean(axis=1)) < 4 * error).all()
    assert error[0] < 0.015 * terms.loss.mean()


def test_warped_outputs_stay_close_to_nested_monte_carlo():
    rule = Textbook(emulators(2, np.array([0.3, 0, 0.7])), goals(2), (3.0,))
    (terms,) = Outlook.of(rule, POINTS).terms(POINTS, DESIGN, [len(DESIGN)])
    simulated = nested_monte_carlo(rule, DESIGN, lambda scores: scores <= 1, 2000).mean(axis=1)
    assert_allclose(np.mean([terms.loss, *terms], axis=1), simulated, rtol=0.1)


def test_the_credible_rule_ranks_designs_as_the_joint_rule_does():
    rule, rng = Joint(emulators(3), goals(3), np.ones(3)), np.random.default_rng(4)
    outlook = Outlook.of(rule, POINTS)

    def within_budget(draws):
        return np.array([s <= affordable(s, np.ones(len(s)), 0.05, 0.0)[0] for s in draws])

    designs = [rng.random((8, 2)) * rng.uniform(0.5, 1) for _ in range(12)]
    closed = [outlook.terms(POINTS, x, [8])[0].loss.mean() for x in designs]
    simulated = [nested_monte_carlo(rule, x, within_budget, 300)[0].mean() for x in designs]
    assert spearmanr(closed, simulated).statistic > 0.9


def test_the_rectangle_matches_scipy():
    rng, bounds = np.random.default_rng(5), np.array([[0.0], [1.0]])
    windows = Windows(bounds, bounds, 0 * bounds, np.array([2.0]))
    mean = np.append(rng.normal(0.5, 1.5, 39), 0)[:, None]
    variance, left = rng.uniform(0.01, 2, (40, 1)), rng.uniform(0.03, 0.99, (40, 1)) ** 3
    both = windows.terms(Prediction(mean, variance), left).both
    for (m,), (v,), (r,), found in zip(mean, variance, left, both, strict=True):
        law, reach = (
            multivariate_normal([m, m], v * np.array([[1, 1 - r], [1 - r] * 2])),
            2 * (r * v) ** 0.5,
        )
        assert found == pytest.approx(law.cdf([1, 1 + reach], lower_limit=[0, -reach]), abs=1e-5)


def test_a_forecast_of_one_wave_is_psi_and_more_waves_do_better():
    outlook, rng = Outlook.of(RULES["three outputs"], POINTS), np.random.default_rng(6)
    candidates, splits = rng.random((300, 2)), [[12], [4, 4, 4]]
    draws = np.hstack([forecast(outlook, candidates, POINTS, splits, rng) for _ in range(5)])
    psi = outlook.terms(POINTS, candidates, [12])[0].loss.mean()
    assert abs(draws[0].mean() - psi) < 4 * draws[0].std() / np.sqrt(draws.shape[1])
    gain = draws[0] - draws[1]
    assert gain.mean() > 4 * gain.std() / np.sqrt(len(gain))


def left_by(outlook, design, sizes):
    x = np.vstack([design, POINTS])
    return outlook.correlations.left(x, outlook.emulators.latent(x).variance, len(design), sizes)


def test_adding_and_removing_runs_matches_conditioning_afresh():
    outlook, x = Outlook.of(RULES["three outputs"], POINTS), np.vstack([DESIGN, POINTS])
    beliefs = Beliefs(outlook.correlations, x, outlook.emulators.latent(x).variance, len(DESIGN), 3)
    for slot in range(3):
        beliefs.add(slot, slot)
    beliefs.remove(1)
    beliefs.add(1, 4)
    beliefs.resolved(np.ones((3, len(POINTS))))
    three, four = left_by(outlook, DESIGN[[0, 4, 2, 5]], [3, 4])
    assert_allclose(beliefs.at_points.T, three, atol=2e-3)
    assert_allclose(beliefs.left_after(5).T, four, atol=2e-3)


@pytest.mark.parametrize("method", ["optimal", "v-optimal", "d-optimal"])
def test_the_search_is_near_the_best_of_all_designs(method):
    outlook, candidates = Outlook.of(RULES["one output"], POINTS), POINTS[:13] ** 0.9

    def loss(rows):
        x = candidates[list(rows)]
        if method == "d-optimal":
            rest = np.delete(candidates, rows, axis=0)
            both = outlook.emulators.covariance(*[np.vstack([x, rest])] * 2, 0)
            return np.linalg.det(
                both[3:, 3:] - both[3:, :3] @ np.linalg.solve(both[:3, :3], both[:3, 3:])
            )
        if method == "optimal":
            return outlook.terms(POINTS, x, [3])[0].loss.mean()
        left = left_by(outlook, x, [3])[0]
        return (left * outlook.emulators.latent(POINTS).variance).mean()

    every = sorted(loss(rows) for rows in combinations(range(13), 3))
    assert (
        loss(sorted(outlook.choose(method, candidates, 3, 0, np.random.default_rng(0)))) <= every[2]
    )


def fitted_as(kind, rng):
    if kind == "network":
        shapes = [(3, 8), (2, 9, 8), (9, 3), (9, 8), (9, 3)]
        layers = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
        limits = np.tile([[-3.0], [-1.5]], 3)
        network = Network(np.zeros(2), np.ones(2), *layers, limits, 1.0, 0.3)
        lines = [Warp.line(value) for value in goals(3).value]
        outputs = [Output(0, j, line, 1.0, (0, 1, 1), "") for j, line in enumerate(lines)]
        return EmulatorSet((network,), tuple(outputs))
    x = np.repeat(rng.random((12, 2)), 4 if kind == "stochastic" else 1, axis=0)
    y = simulator(x) + (kind == "stochastic") * rng.normal(0, 0.2, (len(x), 3))
    settings = {"linear": {"model": kind}, "separable": {kind: True}}.get(kind, {})
    training = Training.of(x, np.tile(y, 34 if kind == "basis" else 1))
    return fit(training, EmulatorSettings(**settings), rng).emulators


@pytest.mark.parametrize("kind", ["network", "separable", "linear", "stochastic", "basis"])
def test_every_kind_of_emulator_has_a_criterion_and_an_optimal_design(kind):
    rng = np.random.default_rng(7)
    members = fitted_as(kind, rng)
    aims = goals(3).select(np.arange(len(members.outputs)) % 3)
    outlook = Outlook.of(Textbook(members, aims, (3.0,)), POINTS)
    assert len(np.unique(outlook.windows.reach)) == 2, "an output was crowded out by copies"
    if kind in ("network", "separable"):
        assert len(outlook.correlations.functions) == 1
    candidates = rng.random((60, 2))
    best = candidates[outlook.choose("optimal", candidates, 6, 0, rng)]
    before, chosen, random = (
        outlook.terms(POINTS, design, [len(design)])[0].loss.mean()
        for design in (DESIGN[:0], best, DESIGN)
    )
    assert chosen < random < before
    repeated = left_by(outlook, np.tile(DESIGN, (2, 1)), [6, 12]).mean(axis=(1, 2))
    assert (repeated[1] < repeated[0] - 1e-4) == (kind == "stochastic")


def test_a_warped_hypercube_has_the_density_of_the_variance():
    """Equation 5.3.81, whose integral is an error function."""

    def area(x):
        return x - 0.4 * np.sqrt(np.pi / 8) * erf(np.sqrt(2) * x / 0.4)

    even = latin_hypercube(30, 3, np.random.default_rng(8))
    warped = Prior(0.4, np.array([[0, np.nan, np.nan], [np.nan, 1, np.nan]])).warp(even)
    assert_allclose(area(warped[:, 0]) / area(1), even[:, 0], atol=1e-4)
    assert_allclose(area(1 - warped[:, 1]) / area(1), 1 - even[:, 1], atol=1e-4)
    assert (warped[:, 2] == even[:, 2]).all()


def test_a_v_optimal_design_makes_use_of_the_boundaries():
    rng, places = np.random.default_rng(9), np.array([[0, np.nan], [np.nan, 0]])
    knowing, candidates = Prior(0.4, places), rng.random((300, 2))

    def variance_left(prior):
        x = candidates[prior.choose("v-optimal", candidates, POINTS, 8, 0)]
        across = knowing.covariance(x, POINTS)
        resolved = (np.linalg.solve(knowing.covariance(x, x), across) * across).sum(axis=0)
        return (knowing.variance(POINTS) - resolved).mean()

    assert variance_left(knowing) < 0.7 * variance_left(Prior(0.4, NO_BOUNDARY))
