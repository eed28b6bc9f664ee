import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.special import ndtr, ndtri

import hmwidgets as hm
from hmwidgets.emulate.slopes import slopes_of
from hmwidgets.match.gliding import Glider
from hmwidgets.match.region import Cut
from hmwidgets.match.sampler import ISLANDS, Population, tighten


def ball(d, radius):
    return np.pi ** (d / 2) / special.gamma(d / 2 + 1) * radius**d


def test_a_tiny_ball_is_sampled_uniformly():
    def distance(x):
        return np.linalg.norm(x - 1, axis=1)

    region = hm.sample_region(distance, [-3] * 6, [7] * 6, n=2000, cutoff=0.05, seed=1)
    assert region.volume.value == pytest.approx(ball(6, 0.05) / 1e6, rel=0.25)
    assert region.volume.lower < region.volume.value < region.volume.upper
    assert len(np.unique(region.points, axis=0)) == 2000
    assert stats.kstest((distance(region.points) / 0.05) ** 6, "uniform").pvalue > 1e-3


def test_separate_pieces_get_their_shares():
    def nearer(x):
        return np.minimum(np.hypot(*(x - 0.2).T) / 2, np.hypot(*(x - 0.9).T))

    region = hm.sample_region(nearer, [0, 0], [1, 1], n=3000, cutoff=1e-4, seed=2)
    assert region.volume.value == pytest.approx(5 * ball(2, 1e-4), rel=0.15)
    assert (region.points[:, 0] < 0.5).mean() == pytest.approx(0.8, abs=0.04)


def test_a_thin_ring_is_covered_evenly():
    region = hm.sample_region(lambda x: abs(np.hypot(*x.T) - 1), [-2, -2], [2, 2], 2000, 1e-3, 3)
    angles = np.arctan2(*region.points.T)
    assert region.volume.value == pytest.approx(4e-3 * np.pi / 16, rel=0.15)
    assert stats.kstest(angles, "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


def test_an_empty_region_is_a_result():
    region = hm.sample_region(lambda x: 4 + (x**2).sum(axis=1), [-1, -1], [1, 1], seed=1)
    assert region.points.shape == (0, 2)
    assert region.volume.value == 0


def test_gliding_keeps_the_normal_law_and_the_held_output():
    class Bowl:
        def values(self, x):
            return ((x - 0.4) ** 2).sum(axis=1, keepdims=True)

        def gradients(self, x):
            return 2 * (x - 0.4)[:, None]

    rng = np.random.default_rng(0)
    start = rng.standard_normal((20_000, 4))
    end = Glider(Bowl(), np.eye(1)).glide(start, np.full(len(start), 0.2), rng)
    before, after = (Bowl().values(special.ndtr(z)) for z in (start, end))
    assert min(stats.kstest(column, "norm").pvalue for column in end.T) > 1e-3
    assert np.median(np.abs(after - before)) < 0.03 * before.std()
    assert np.std(end - start) > 0.7


@pytest.mark.parametrize(
    ("f", "lower", "message"),
    [(np.sum, [0, 0], "one value each"), (np.sum, [0, 2], "below upper"), (np.sum, [0], "shape")],
)
def test_bad_input(f, lower, message):
    with pytest.raises(hm.InputError, match=message):
        hm.sample_region(f, lower, [1, 1])


@pytest.mark.parametrize("old_radius", [0.2, 0.0994, 0.08], ids=["idle", "grazing", "binding"])
def test_mild_cuts_behind_a_costly_one_leave_a_uniform_ball(old_radius):
    def radius(x):
        return np.linalg.norm(x - 0.5, axis=1)

    rng, d, size = np.random.default_rng(0), 4, 8000
    cuts = [Cut(radius, old_radius, cost=1e6), Cut(radius, 0.3), Cut(radius, 0.25)]
    edge, directions = min(old_radius, 0.1), rng.normal(size=(size, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = 0.5 + edge * directions * rng.random((size, 1)) ** (1 / d)
    population = Population(points, np.log(np.pi**2 / 2 * edge**d), np.zeros(ISLANDS))

    def left(x):
        return x[:, 0] - 0.5

    for limit in (0.6 * edge, 0.3 * edge, 0.1 * edge, 0.0):
        newest = Cut(lambda x, limit=limit: np.maximum(left(x) - limit, radius(x) - 0.1), 0.0)
        population = tighten(
            population, newest.keeps(population.points), [*cuts, newest], size, rng
        )
    scaled = radius(population.points) / edge
    assert scaled.max() <= 1
    assert left(population.points).max() <= 0
    assert np.histogram(scaled**d, 4, (0, 1))[0] / size == pytest.approx(0.25, abs=0.025)
    assert population.volume.value == pytest.approx(np.pi**2 / 4 * edge**d, rel=0.05)
    assert len(np.unique(population.points, axis=0)) > 0.99 * size


def test_glides_follow_a_thin_shell_by_a_few_of_many_outputs():
    def radius(u):
        return np.linalg.norm(u - 0.5, axis=1)

    rng = np.random.default_rng(0)
    x, u = rng.random((120, 3)), rng.random((400_000, 3))
    y = pd.DataFrame({k: np.exp(-k / 10 * radius(x) ** 2) for k in range(1, 13)})
    slopes = slopes_of(hm.fit_emulators(pd.DataFrame(x), y).members)
    start = u[np.abs(radius(u) - 0.3) < 0.002]
    glider = Glider.fitted(slopes, ndtri(start))
    end = ndtr(glider.glide(ndtri(start), np.full(len(start), 0.1), rng))
    assert len(glider.slopes.processes) == 6
    assert np.median(np.linalg.norm(end - start, axis=1)) > 0.1
    assert np.median(np.abs(radius(end) - radius(start))) < 0.002
