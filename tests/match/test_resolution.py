import numpy as np
import pytest
from numpy.testing import assert_allclose

from hmwidgets import InputError
from hmwidgets.match import resolution as r


def random_covariance(rng, d=4):
    return np.cov(rng.normal(size=(d, d)) @ rng.normal(size=(d, 50)))


def test_weights_act_as_repeats():
    rng = np.random.default_rng(0)
    x, counts = rng.random((30, 3)), rng.integers(1, 5, 30)
    assert_allclose(r.covariance(x, counts), np.cov(np.repeat(x, counts, axis=0).T, ddof=0))


def test_halving_one_side_of_a_square():
    before, after = r.box_covariance(2), np.diag([1 / 48, 1 / 12])
    assert_allclose([r.resolution(before, after, m) for m in r.MEASURES], [0.75, 0.375, 0.375])
    assert_allclose(r.resolution(before, after, "mean", np.array([3, 1])), 0.5625)


@pytest.mark.parametrize("seed", range(5))
def test_measures_follow_from_the_canonical_directions(seed):
    rng = np.random.default_rng(seed)
    before, after = random_covariance(rng), np.stack([random_covariance(rng) for _ in range(3)])
    left = np.linalg.eigvals(np.linalg.solve(before[None], after)).real
    assert_allclose(r.resolution(before, after), 1 - left.prod(axis=1))
    assert_allclose(r.resolution(before, after, "trace"), 1 - left.mean(axis=1))


def test_pairs_are_the_determinant_measure_of_each_pair():
    rng = np.random.default_rng(1)
    before, after = random_covariance(rng), random_covariance(rng)
    for (i, j), value in np.ndenumerate(r.pair_resolution(before, after)):
        pair = np.ix_(*[sorted({i, j})] * 2)
        assert_allclose(value, 1 - np.linalg.det(after[pair]) / np.linalg.det(before[pair]))


def test_a_single_point_resolves_everything():
    after = r.covariance(np.array([[0.2, 0.4]]))
    assert r.resolution(r.box_covariance(2), after) == 1
    assert (r.pair_resolution(r.box_covariance(2), after) == 1).all()


def test_unknown_measure_is_refused():
    with pytest.raises(InputError, match="determinant"):
        r.resolution(np.eye(2), np.eye(2), "volume")
