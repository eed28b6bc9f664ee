"""Boundary emulators against ordinary ones that are given the projected points as extra runs."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmwidgets as hm
from hmwidgets.emulate.boundary_likelihood import BoundaryLikelihood
from hmwidgets.emulate.boundary_process import Remainder
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.emulate.trend import polynomial

NAMES = ["a", "b", "c", "d"]
BOX = dict.fromkeys(NAMES, (0, 1))
LENGTHS = np.array([0.45, 0.3, 0.5, 0.35])


def f(points):
    a, b, c, d = np.asarray(points).T
    return np.sin(3 * a + b) + c * np.cos(4 * b * d) + a * d


def table(x):
    return pd.DataFrame(x, columns=NAMES)


def projections(x, wheres):
    """Return the points projected onto the boundaries in every order."""
    found = []
    for count in range(1, len(wheres) + 1):
        for order in permutations(wheres, count):
            found.append(table(x).assign(**{k: v for w in order for k, v in w.items()}).to_numpy())
    return np.unique(np.concatenate(found), axis=0)


def gaussian(a, b):
    return np.exp(-(((a[:, None] - b) / LENGTHS) ** 2).sum(axis=2))


def conditioned(among, across, prior, y):
    weights = np.linalg.solve(among, across)
    return weights.T @ y, prior - across.T @ weights


CASES = {
    "single": [{"a": 0}],
    "outside the range": [{"b": -0.2}],
    "inside the range": [{"b": 0.5}],
    "two inputs at once": [{"a": 0, "c": 1}],
    "perpendicular": [{"a": 0}, {"b": 0}, {"d": 1}],
    "parallel": [{"b": 0}, {"b": 1}, {"b": 0.55}],
    "parallel, of lower dimension": [{"a": 1, "b": 0}, {"a": 0}],
    "within another": [{"a": 0}, {"a": 0, "b": 0}],
    "perpendicular sets of parallel": [{"a": 0}, {"a": 1, "c": 0}, {"b": 0}, {"b": 1}],
    "across two others": [{"a": 0}, {"b": 0}, {"a": 1, "b": 1}],
}


@pytest.mark.parametrize("wheres", CASES.values(), ids=CASES)
def test_matches_an_ordinary_emulator_given_the_projections(wheres):
    runs, points = np.split(np.random.default_rng(1).uniform(0.1, 1, (9, 4)), [6])
    boundaries = [hm.Boundary(list(where), list(where.values()), f) for where in wheres]
    fixed = {"kernel": "gaussian", "trend": "zero", "lengths": LENGTHS, "variance": 9, "nugget": 0}
    y = pd.DataFrame({"y": f(runs)})
    emulators = hm.fit_emulators(table(runs), y, inputs=BOX, boundaries=boundaries, **fixed)

    x = np.concatenate([runs, projections(np.concatenate([runs, points]), wheres)])
    mean, covariance = conditioned(
        gaussian(x, x), gaussian(x, points), gaussian(points, points), f(x)
    )
    predicted = emulators.predict(table(points))
    assert_allclose(predicted.mean.y, mean, rtol=0, atol=1e-8)
    assert_allclose(predicted.sd.y**2, 9 * covariance.diagonal(), rtol=0, atol=1e-8)
    assert_allclose(emulators.covariance(table(points), "y"), 9 * covariance, rtol=0, atol=1e-8)


def test_the_thesis_example_has_its_published_mean_and_variance():
    def toy(p):
        return -np.sin(2 * np.pi * p.b) + 0.9 * np.sin(2 * np.pi * (1 - p.a) * (1 - p.b))

    runs = pd.DataFrame({"a": 0.0, "b": [0.1, 0.4, 0.8]})
    emulators = hm.fit_emulators(
        runs,
        toy(runs).to_frame("y"),
        inputs={"a": (0, 1), "b": (0, 1)},
        boundaries=[hm.Boundary("a", 0, toy)],
        kernel="gaussian",
        trend="zero",
        lengths=0.4,
        variance=1,
        nugget=0,
    )
    p = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"])
    mean, sd = emulators.predict(p)
    assert_allclose(mean.y, -1.9 * np.exp(-((p.a / 0.4) ** 2)) * np.sin(2 * np.pi * p.b), atol=1e-8)
    assert_allclose(sd.y**2, 1 - np.exp(-2 * (p.a / 0.4) ** 2), atol=1e-8)


def pair(points):
    return pd.DataFrame(
        {"y": f(points), "z": 2 * f(points) + 0.3 * np.sin(5 * points.a * points.c)}
    )


def test_a_separable_emulator_carries_one_outputs_boundary_to_another():
    """Equation 5.2.78, against conditioning on all runs and on the projections of y alone."""
    runs, points = np.split(np.random.default_rng(2).uniform(0.1, 1, (15, 4)), [12])
    fixed = {"kernel": "gaussian", "trend": "constant", "lengths": LENGTHS, "nugget": 0}
    known, y = [hm.Boundary("a", 0, lambda p: {"y": f(p)})], pair(table(runs))
    both, plain = (
        hm.fit_emulators(table(runs), y, inputs=BOX, boundaries=given, separable=True, **fixed)
        for given in (known, [])
    )
    one, other = (plain.members.members[o.member] for o in plain.members.outputs)
    spans = [output.warp.span for output in plain.members.outputs]
    slope = plain.correlation.y.z * np.sqrt(other.variance / one.variance) * spans[1] / spans[0]
    with_boundary, without = both.predict(table(points)).mean, plain.predict(table(points)).mean
    assert_allclose(with_boundary.z - without.z, slope * (with_boundary.y - without.y), atol=1e-8)
    assert np.abs(with_boundary.z - without.z).min() > 1e-3

    near = table(points).assign(a=0.01)
    errors = [np.abs(e.predict(near).mean.z - pair(near).z).mean() for e in (both, plain)]
    assert errors[0] < errors[1] / 2


def test_a_separable_emulator_keeps_one_correlation_for_all_outputs():
    runs, points = (table(x) for x in np.split(np.random.default_rng(3).random((30, 4)), [25]))
    known = [hm.Boundary("a", 0, pair), hm.Boundary("b", 1, pair)]
    emulators = hm.fit_emulators(runs, pair(runs), inputs=BOX, boundaries=known, separable=True)
    ratio = (emulators.covariance(points, "y") / emulators.covariance(points, "z")).to_numpy()
    assert_allclose(ratio, ratio[0, 0], rtol=1e-6)
    assert emulators.correlation.y.z > 0.5
    assert_allclose(
        emulators.predict(points.assign(b=1.0)).mean, pair(points.assign(b=1.0)), atol=1e-6
    )


@pytest.mark.parametrize("kernel", ["gaussian", "matern52", "power-exponential"])
def test_the_likelihoods_gradient_matches_finite_differences(kernel):
    x = np.random.default_rng(4).random((25, 4))
    places = np.array(
        [[0, np.nan, np.nan, np.nan], [1, np.nan, np.nan, np.nan], [np.nan, 0] + [np.nan] * 2]
    )
    shape = (np.full(4, 0.5), np.ones(4), kernel, 1.7, 1 / LENGTHS, np.array([0.5, 0, -0.4, 0]))
    model = Remainder(x, f(x), *shape, polynomial(np.arange(4), 1), 1.0, 0.01, places=places)
    values = np.array([f(np.where(np.isnan(p), x, p)) for p in model.geometry.projections[1]]).T
    likelihood = BoundaryLikelihood(x, f(x), np.array([values, 0 * values]), EmulatorSettings())

    def value(step):
        moved = np.append(model.rates, model.nugget) * np.exp(step)
        return likelihood.at(replace(model, rates=moved[:-1], nugget=moved[-1]))[0]

    slopes = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    assert_allclose(likelihood.at(model)[1], slopes, atol=5e-3)
