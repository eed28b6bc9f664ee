"""Proposing, ranking and planning runs through a study."""

import numpy as np
import pandas as pd
import pytest

import hmwidgets as hm
from hmwidgets.study.proposing import METHODS

BOX = {"a": (1, 100, "log"), "b": (-1, 1), "c": (0, 1)}


@hm.vectorised
def model(p):
    return pd.DataFrame({"y": np.sin(np.log(p.a)) + np.sin(3 * p.b) * (1 + p.c)})


def create(folder, **options):
    return hm.Study.create(
        folder, BOX, {"y": {"value": 1.0, "sd": 0.1}}, simulator=model, seed=3, **options
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = create(tmp_path_factory.mktemp("design"), rule="max")
    study.run(1, 30)
    return study


@pytest.mark.parametrize("method", METHODS)
def test_proposals_are_new_plausible_and_repeatable(study, method):
    design = study.propose(7, method=method)
    assert len(design) == 7
    assert study.screen(design).plausible.all()
    assert not pd.concat([design, study.runs()[list(BOX)]]).duplicated().any()
    pd.testing.assert_frame_equal(design, study.propose(7, method=method))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_can_make_a_first_wave(tmp_path, method):
    design = create(tmp_path).propose(9, method=method)
    assert len(design.drop_duplicates()) == 9
    assert design.a.between(1, 100).all() and design.b.between(-1, 1).all()


def test_the_optimal_design_ranks_first_and_a_cluster_last(study):
    cluster = pd.DataFrame({"a": 5.0, "b": np.linspace(0, 0.01, 12), "c": 0.5})
    ranking = study.rank_designs({"mine": cluster}, n=12)
    assert list(ranking.index[[0, -1]]) == ["optimal", "mine"]
    assert np.allclose(ranking.psi, ranking.psi1 - 2 * ranking.psi2 + ranking.psi3)
    assert ranking.psi3.nunique() == 1
    assert study.design_map(cluster).psi.mean() == pytest.approx(ranking.psi["mine"])


def test_a_map_is_zero_where_inputs_are_already_ruled_out(study):
    points = pd.DataFrame({"a": 5.0, "b": np.linspace(-1, 1, 40), "c": 0.5}, range(100, 140))
    chances, plausible = study.design_map(study.propose(5), points), study.screen(points).plausible
    assert (chances.psi1[~plausible] == 0).all() and (~plausible).any()
    assert (chances.psi1[plausible] > 0).all()


def test_held_runs_count_as_made(tmp_path):
    study = create(tmp_path, rule="max")
    study.run(1, 30)
    first = study.propose(8, method="optimal")
    alone = study.rank_designs({"first": first}).psi["first"]
    study.hold(first.join(model(first)))
    ranking = study.rank_designs({"again": first, "next": study.propose(8, method="optimal")})
    assert ranking.psi["again"] == pytest.approx(alone, rel=1e-3)
    assert ranking.psi["next"] < 0.8 * alone


def test_a_plan_spends_the_budget_and_more_runs_help(study):
    plan = study.plan_runs(24)
    assert sum(plan.waves) == 24 and 1 <= plan.enough <= 24
    assert (plan.curve.diff().dropna() <= 1e-6).all(axis=None)
    assert plan.curve.optimal[24] < plan.curve["space-filling"][24]
    one_wave = plan.splits.loc["24"]
    assert abs(one_wave.misclassified - plan.curve["space-filling"][24]) < 5 * one_wave.se + 0.01
    assert f"Divide the budget as {plan.waves[0]}" in repr(plan)


def test_a_plan_does_not_spend_a_large_budget_where_the_curve_is_flat(tmp_path):
    study = create(tmp_path, emulator="linear", rule="max")
    study.run(1, 8)
    plan = study.plan_runs(120)
    assert plan.splits.index.is_unique and sum(plan.waves) == 120
    assert plan.waves[0] <= plan.enough <= 60


def test_bad_requests_are_refused(study, tmp_path):
    for call, message in [
        (lambda: study.rank_designs(), "a dict of name: table"),
        (lambda: study.rank_designs(study.propose(3)), "a dict of name: table"),
        (lambda: study.rank_designs({"x": pd.DataFrame({"a": [1.0]})}), "'b'"),
        (lambda: study.plan_runs(10**6), "The budget"),
        (lambda: study.propose(5000, method="optimal"), "at most 2,000 runs"),
        (lambda: create(tmp_path).plan_runs(10), "no wave yet"),
    ]:
        with pytest.raises(hm.InputError, match=message):
            call()
