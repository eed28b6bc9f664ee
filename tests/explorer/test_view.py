import explorer_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from explorer_oracle import CO2, IMAGE, TEX
from numpy.testing import assert_allclose, assert_array_equal

import hmwidgets as hm
from hmwidgets.match.projection import Frame
from hmwidgets.match.region import contains
from hmwidgets.models import sir
from hmwidgets.study.tables import words
from hmwidgets.study.view import WEIGHT, View, adjusted

NAMES = [CO2, IMAGE, TEX]


def true_matches(view, simulate, x):
    y = simulate(view.survey.inputs.from_unit(x))[view.counted].to_numpy()
    columns = [view.targets.names.index(name) for name in view.counted]
    return view.targets.goals.select(columns).met(y).all(axis=1)


@pytest.mark.parametrize("wave", [1, 2, 3])
def test_the_studys_own_judgements_give_its_own_region(sir_study, wave):
    view = View.of(sir_study, wave)
    assert_allclose(view.cloud.weights.sum(), 1)
    assert view.volume == sir_study.volume(wave=wave) and not view.changed
    assert_allclose(view.weights.sum(), view.volume.value)
    verdicts = sir_study.screen(view.survey.inputs.from_unit(view.cloud.points[::20]), wave=wave)
    assert_array_equal(verdicts.plausible, np.isin(range(len(view.cloud.points)), view.rows)[::20])
    assert words.cautions(view) == []


@pytest.mark.parametrize("error", [0.3, 0.7, 1.3, 2, 3])
def test_the_region_follows_the_true_matches_on_sir(sir_study, error):
    view = View.of(sir_study)
    view = view.under(adjusted(view.targets, error=error))
    rows = np.arange(0, len(view.cloud.points), 2)
    weights, kept = view.cloud.weights[rows], np.isin(rows, view.rows)
    matches = true_matches(view, sir.simulate, view.cloud.points[rows])
    assert weights[matches & kept].sum() >= 0.99 * weights[matches].sum()
    assert weights[matches & kept].sum() >= 0.9 * weights[kept].sum()


@pytest.mark.parametrize(
    ("targets", "judgements"),
    [
        ({"error": 0.5}, {}),
        ({"error": 2.5}, {}),
        ({"cutoff": 1.5}, {}),
        ({"extra": np.array([5, 0, 0.2])}, {}),
        ({"error": 0.3, "discrepancy": 4}, {}),
        ({}, {"datasets": "<i>A</i>"}),
        ({"error": 0.6}, {"outputs": [CO2, TEX], "rule": "credible"}),
        ({"error": 1.5}, {"rule": "joint"}),
    ],
)
@pytest.mark.parametrize("which", ["awkward", "textbook"])
def test_the_volume_is_that_of_the_true_matches(request, which, targets, judgements):
    view = request.getfixturevalue(which)
    view = view.under(adjusted(view.targets, **targets), **judgements)
    x = np.random.default_rng(0).random((300_000, 3))
    assert_allclose(view.volume.value, true_matches(view, oracle.simulate, x).mean(), rtol=0.15)


@pytest.mark.parametrize("error", [0.6, 1.8])
@pytest.mark.parametrize("orders", [(3, 0, 0), (0, 2, 0), (3.5, 2.5, 1)])
def test_textbook_verdicts_follow_the_formulas(textbook, error, orders):
    targets = adjusted(textbook.targets, error=error)
    view = textbook.under(targets, rule="max", cutoffs=[limit or None for limit in orders])
    kept = oracle.plausible(view, NAMES, targets.goals.sd, 3, "max", orders)
    assert_array_equal(view.rows, np.flatnonzero(kept))


@pytest.mark.parametrize("seed", range(6))
def test_loosening_only_adds_and_tightening_only_removes(awkward, seed):
    factors = np.random.default_rng(seed).uniform(1, 1.1 + seed / 3, 3)
    wider, narrower = (
        set(awkward.under(adjusted(awkward.targets, error=f)).rows) for f in (factors, 1 / factors)
    )
    assert narrower < set(awkward.rows) < wider


def test_a_larger_budget_cuts_deeper(sir_study):
    view = View.of(sir_study, 1)
    volumes = [view.under(budget=budget).volume.value for budget in (0.005, 0.05, 0.4)]
    assert volumes[0] > volumes[1] == view.volume.value > volumes[2]


def test_doubts_are_put_in_words(awkward):
    def said(**changes):
        return " ".join(words.cautions(awkward.under(adjusted(awkward.targets, **changes))))

    assert said(error=0.8) == ""
    assert "training region" in said(error=3)
    assert "Too few points" in said(cutoff=0.14)
    assert "None of the" in said(cutoff=1e-4)


def test_an_empty_study_explains_itself_and_can_be_loosened(tmp_path):
    targets = oracle.TARGETS.assign(value=[470.0, 0.8, 1.0])
    study = hm.Study.create(tmp_path, oracle.INPUTS, targets, simulator=oracle.simulate, seed=1)
    study.run(1, 40)
    view = View.of(study)
    assert view.volume.value == 0 == len(view.plausible())
    assert "nothing matches" in words.cautions(view)[0]
    view = view.under(adjusted(view.targets, error=4))
    x = np.random.default_rng(0).random((200_000, 3))
    assert_allclose(view.volume.value, true_matches(view, oracle.simulate, x).mean(), rtol=0.3)


def test_waves_that_cut_on_different_datasets_all_keep_their_say(tmp_path):
    study = hm.Study.create(
        tmp_path, oracle.INPUTS, oracle.TARGETS, simulator=oracle.simulate, seed=1
    )
    study.run(2, 30, datasets="<i>A</i>")
    study.run(1, 30, datasets="B")
    view, x = View.of(study), np.random.default_rng(0).random((300_000, 3))
    assert view.counted == NAMES and View.of(study, 2).counted == NAMES[:2]
    for tried in (view.under(adjusted(view.targets, error=0.5)), view.under(datasets="<i>A</i>")):
        assert_allclose(tried.volume.value, true_matches(tried, oracle.simulate, x).mean(), 0.15)


def test_no_loosening_breaks_a_constraint(tmp_path):
    study = hm.Study.create(
        tmp_path, oracle.INPUTS, oracle.TARGETS, simulator=oracle.simulate, constraints="lambda > 0"
    )
    study.run(1, 30)
    view = View.of(study)
    assert (view.under(adjusted(view.targets, error=20)).plausible()["lambda"] > 0).all()


def test_the_cloud_can_be_thinned_and_topped_up(awkward):
    x = np.random.default_rng(0).random((3_000_000, 3))
    x = x[contains([wave.cut for wave in awkward.survey.waves], x)]
    for points in (3000, 90_000):
        view = View.of(awkward.survey.study, points=points)
        assert points <= len(view.cloud.points) <= points + 20
        assert_allclose(view.cloud.weights.sum(), 1)
        assert_allclose(view.resolved, oracle.resolved(x, None), atol=1.5 / np.sqrt(len(view.rows)))


def test_plausible_inputs_carry_weights_only_when_they_differ(awkward):
    assert list(awkward.plausible()) == list(oracle.INPUTS.name)
    assert_allclose(awkward.under(adjusted(awkward.targets, error=2)).plausible()[WEIGHT].sum(), 1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"rule": "least"}, "must be one of"),
        ({"budget": 2}, "budget"),
        ({"outputs": ["CO2"]}, "no target"),
        ({"emulator": "process"}, "study.update"),
        ({"targets": pd.DataFrame({"name": ["y"], "value": 1, "sd": 1})}, "same names"),
    ],
)
def test_bad_judgements_are_refused(awkward, given, cause):
    with pytest.raises(hm.InputError, match=cause):
        awkward.under(**given)


@pytest.mark.parametrize("seed", range(3))
def test_projections_match_numpy(seed):
    rng = np.random.default_rng(seed)
    x, rows = rng.random((12_000, 4)), np.flatnonzero(rng.random(12_000) < 0.8)
    x[::50, 3] = np.nan
    frame = Frame(np.array([3, 0, 1]), np.array([0.2, 0, 0.5]), np.array([0.9, 1, 0.6]), 5)
    values, limits = rng.random(len(rows)), np.column_stack([frame.lower, frame.upper])
    sums, minima = frame.sums(x, values, rows), frame.minima(x, values, rows)
    cells = np.floor((x[rows][:, frame.columns] - frame.lower) / np.ptp(limits, axis=1) * 5)
    for i, j in np.ndindex(3, 3):
        columns = x[rows][:, frame.columns[[i, j]]].T
        assert_allclose(sums[i, j], np.histogram2d(*columns, 5, limits[[i, j]], weights=values)[0])
        assert minima[i, j, 2, 2] == values[(cells[:, i] == 2) & (cells[:, j] == 2)].min()
