"""With default settings, inputs that really fit are kept. The truth comes from brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

import hmwidgets as hm
from hmwidgets.models import sir


def uniform(names, n=200_000):
    return pd.DataFrame(np.random.default_rng(0).random((n, len(names))), columns=list(names))


def study_of(folder, names, targets, simulator, **options):
    inputs = dict.fromkeys(names, (0, 1))
    return hm.Study.create(folder, inputs, targets, simulator=simulator, seed=1, **options)


def test_sir_keeps_the_matches_and_little_else(sir_study):
    def matching(points):
        y = sir.simulate(points)
        return y.nS.between(580, 651) & y.nI.between(143.65, 194.35) & y.nR.between(199, 221)

    # Independent points would leave the true volume itself uncertain by 4%.
    box = pd.DataFrame(qmc.Sobol(3, rng=0).random_base2(18), columns=list(sir.INPUTS))
    box = box * [0.7, 0.5, 0.05] + [0.1, 0, 0]
    truth = matching(box)
    assert sir_study.screen(box[truth]).plausible.mean() >= 0.99
    assert matching(sir_study.sample(2000)).mean() >= 0.95
    assert sir_study.volume().value == pytest.approx(truth.mean(), rel=0.15)
    assert matching(sir_study.matches()).all()
    assert "You can stop" in repr(sir_study)


def test_a_small_second_solution_survives(tmp_path):
    def wells(a, b):
        wide, narrow = (a - 0.3) ** 2 + (b - 0.3) ** 2, 49 * ((a - 0.8) ** 2 + (b - 0.75) ** 2)
        return {"y": wide * narrow / (wide + narrow)}

    study = study_of(tmp_path, "ab", {"y": {"upper": 0.015}}, wells)
    study.run(3, 100)
    box = uniform("ab")
    truth = box[wells(box.a, box.b)["y"] <= 0.015]
    kept = study.screen(truth).plausible
    assert kept.mean() >= 0.97
    assert kept[truth.a > 0.6].mean() >= 0.8
    assert study.volume().value < 2 * len(truth) / len(box)


def test_conflicting_targets_are_reported_with_the_discrepancy_that_would_reconcile_them(tmp_path):
    targets = pd.DataFrame({"name": list("pqr"), "value": [0.2, 0.8, 0.5], "sd": 0.01})
    study = study_of(tmp_path, "ab", targets, lambda a, b: {"p": a, "q": a, "r": b})
    wave = study.run(3, 20)
    assert (wave.number, study.volume().value, len(study.sample(5))) == (1, 0, 0)
    assert study.propose(5).empty
    assert not study.screen(uniform("ab", 100)).plausible.any()
    assert "nothing matches" in repr(wave)
    needed = np.sqrt(0.1**2 - 0.01**2)
    assert {k: wave.record.conflicts[k] for k in "pq"} == pytest.approx(
        {"p": needed, "q": needed}, rel=0.03
    )
    study.update(targets=targets.assign(discrepancy_sd=[1.1 * needed, 1.1 * needed, 0]))
    assert study.screen({"a": 0.5, "b": 0.5}).plausible.item()


@pytest.mark.parametrize("sd", [1e-7, 0.0])
def test_a_tiny_region_is_not_called_empty(tmp_path, sd):
    def curved(a, b):
        return {"p": np.exp(a) + b, "q": a * np.cos(b)}

    targets = {name: {"value": value, "sd": sd} for name, value in curved(0.3, 0.6).items()}
    study = study_of(tmp_path, "ab", targets, curved)
    study.run(2, 25)
    assert 0 < study.volume().value < 1e-4
    assert study.screen({"a": 0.3, "b": 0.6}).plausible.item()


def test_a_match_found_in_ruled_out_space_reopens_the_cut(tmp_path):
    study = study_of(tmp_path, "ab", {"y": {"value": 0.2, "sd": 0.01}}, lambda a, b: {"y": a + b})
    study.run(1, 30)
    surprise = pd.DataFrame({"a": [0.9], "b": [0.9]})
    assert not study.screen(surprise).plausible.item()
    study.add_wave(surprise.assign(y=0.2))
    assert study.screen(surprise).plausible.item()


def test_an_epidemic_that_mostly_dies_out_is_matched_by_its_rare_mode(tmp_path):
    def outbreak(a, b, seed):
        rng = np.random.default_rng(seed)
        return {"size": rng.normal(500 + 400 * a, 10) if rng.random() < 0.15 else rng.poisson(3)}

    study = study_of(tmp_path, "ab", {"size": {"value": 700, "sd": 5}}, outbreak)
    wave = study.run(1, 1200, replicates=40)
    assert "two modes" in wave.diagnostics.emulator.item()
    verdicts = hm.Study.open(tmp_path).screen({"a": [0.05, 0.47, 0.53, 0.95], "b": 0.5}).plausible
    assert list(verdicts) == [False, True, True, False]
    assert study.predict({"a": 0.5, "b": 0.5}).mean["size"].item() == pytest.approx(107, rel=0.3)
    design = study.propose(300)
    assert design["hmw:seed"].nunique() == 300
    assert set(design.groupby(["a", "b"]).size()) == {10}
