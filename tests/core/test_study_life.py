"""A study from its making to its reopening, and the mistakes made on the way."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor

import hmwidgets as hm

INPUTS = {"a": (0, 1), "k": (0.1, 10, "log")}
TARGETS = {"p": {"value": 1.0, "sd": 0.05}, "q": {"lower": 0.2}}
SAVED = Path(__file__).parent.parent / "saved"


def simulate(a, k):
    return {"p": np.sin(2 * a) + np.log10(k), "q": a * k, "free": a + k}


def results(design):
    return design.assign(**simulate(design.a, design.k))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def study(tmp_path):
    study = hm.Study.create(tmp_path / "s", INPUTS, TARGETS, seed=3)
    study.add_wave(results(study.propose(25)))
    return study


def test_the_first_design_is_a_spread_out_latin_hypercube(tmp_path):
    design = hm.Study.create(tmp_path, INPUTS, TARGETS, seed=1).propose(20)
    x = np.column_stack([design.a, np.log10(design.k) / 2 + 0.5])
    assert (np.arange(20) == np.sort((20 * x).astype(int), axis=0).T).all()
    assert pdist(x).min() > 0.12


def test_reopening_changes_nothing_and_the_same_runs_give_the_same_study(study, tmp_path):
    again = hm.Study.open(study.path)
    assert_frame_equal(again.sample(50), study.sample(50))
    assert_frame_equal(again.propose(20), study.propose(20))
    other = hm.Study.create(tmp_path / "other", INPUTS, TARGETS, seed=3)
    shuffled = study.runs().sample(frac=1, random_state=0).iloc[:, ::-1]
    assert other.hold(shuffled[:10]) == 10
    other.add_wave(shuffled[10:15], shuffled)
    assert other.volume() == study.volume()
    assert len(other.runs()) == 25


def test_outputs_with_no_target_are_predicted_and_projected(study):
    sample = study.sample(4000)
    assert_allclose(study.predict(sample).mean.free, sample.a + sample.k, rtol=0.02)
    row = study.project("free").loc["free"]
    expected = (sample.a + sample.k).quantile([0.025, 0.5, 0.975])
    assert_allclose(row[["2.5%", "50%", "97.5%"]], expected, rtol=0.06)


def test_screen_names_the_wave_and_the_output(study):
    points = pd.DataFrame({"a": [0.5, 0.9, 2.0], "k": [1.4, 9.0, 1.0]}, index=list("xyz"))
    screened = study.screen(points)
    assert list(screened.index) == list("xyz")
    assert list(screened.plausible) == [True, False, False]
    assert list(screened.ruled_out_by) == ["", "p", "a"]
    assert list(screened.ruled_out_in_wave[1:]) == [1, 0]


def test_undo_keeps_the_runs(study):
    second = study.add_wave(results(study.propose(20)))
    study.undo()
    assert (len(study.waves), study.status()["held_runs"]) == (1, 20)
    assert study.add_wave().volume == second.volume


@pytest.mark.parametrize(
    "change",
    [
        {"targets": TARGETS | {"p": {"value": 1.2, "sd": 0.1}, "free": {"upper": 4}}},
        {"targets": {"q": {"lower": 0.2}}},
        {"inputs": {"a": (0, 1.2), "k": (0.2, 10, "log")}},
    ],
)
def test_an_update_equals_starting_again_from_the_runs(study, tmp_path, change):
    study.update(**change)
    fresh = hm.Study.create(
        tmp_path / "f", **{"inputs": INPUTS, "targets": TARGETS} | change, seed=3
    )
    assert fresh.add_wave(study.runs()).volume == study.volume()


def test_editing_study_toml_never_leaves_a_stale_region(study):
    path, before = study.path / "study.toml", study.volume().value
    path.write_text(path.read_text().replace("sd = 0.05", "sd = 0.1"))
    assert hm.Study.open(study.path).volume().value > 1.5 * before


def test_a_few_runs_outside_the_ranges_are_reported(study):
    runs = results(pd.concat([study.propose(10), pd.DataFrame({"a": [1.1], "k": [1.0]})]))
    assert "1 run lay outside" in repr(study.add_wave(runs))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda runs: runs.drop(columns="p"), "no column for the target 'p'"),
        (lambda runs: runs.rename(columns={"k": "kk"}), "no column for the input 'k'"),
        (lambda runs: runs.assign(a=100 * runs.a), "same units"),
        (lambda runs: runs.assign(q="high"), "'high' is not a number"),
        (lambda runs: runs[:0], "is empty"),
    ],
)
def test_bad_runs_change_nothing(study, spoil, message):
    before = contents(study.path)
    with pytest.raises(hm.InputError, match=message):
        study.add_wave(spoil(results(study.propose(10))))
    assert contents(study.path) == before


def test_a_study_is_not_made_over_another(study):
    with pytest.raises(hm.InputError, match="already holds a study"):
        hm.Study.create(study.path, INPUTS, TARGETS)


@pytest.mark.parametrize("pattern", ["study.toml", "*/01/wave.json", "*/01/*.npz", "runs/*.csv"])
def test_a_damaged_file_is_named(study, pattern):
    path = next(study.path.glob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 - 3])
    with pytest.raises(hm.InputError, match=path.name):
        hm.Study.open(study.path).propose(5)


def test_a_newer_format_is_refused(study):
    path = study.path / "study.toml"
    path.write_text(path.read_text().replace("format = 1", "format = 99"))
    with pytest.raises(hm.InputError, match="Upgrade hmwidgets"):
        hm.Study.open(study.path)


def test_a_second_writer_is_turned_away(study):
    def meddle(a, k):
        with pytest.raises(hm.InputError, match="Another process"):
            hm.Study.open(study.path).undo()
        return simulate(a, k)

    assert hm.Study.open(study.path, simulator=meddle).run(1, 3).failed == 0


def test_an_own_emulator_is_given_again_on_opening(tmp_path):
    def own(x, y):
        model = GaussianProcessRegressor(alpha=1e-8, optimizer=None).fit(x, y)
        return lambda new: model.predict(new, return_std=True)

    study = hm.Study.create(tmp_path, INPUTS, TARGETS, simulator=simulate, emulator=own, seed=1)
    study.run(1, 20)
    points = study.sample(20)
    assert hm.Study.open(tmp_path, emulator=own).screen(points).plausible.all()
    assert hm.Study.open(tmp_path).volume() == study.volume()
    with pytest.raises(hm.InputError, match="your own emulator"):
        hm.Study.open(tmp_path).screen(points)


@pytest.mark.parametrize(
    "saved", sorted(SAVED.glob("format-*/*/study.toml")), ids=lambda p: p.parent.name
)
def test_a_study_of_each_released_format_opens_whole(saved, tmp_path):
    folder = shutil.copytree(saved.parent, tmp_path / "study")
    before, study = contents(folder), hm.Study.open(folder)
    expected = pd.read_csv(folder / "expected.csv")
    screened, (mean, sd) = study.screen(expected), study.predict(expected)
    assert (screened.plausible == expected.plausible).all()
    for name in mean:
        # Another BLAS rounds differently, by a small share of the emulator's own error.
        gap = abs(mean[name] - expected[f"mean {name}"])
        assert (gap <= 1e-4 + 0.01 * sd[name]).all()
        assert_allclose(sd[name], expected[f"sd {name}"], rtol=0.02, atol=1e-4)
    assert len(study.runs()) == sum(wave.runs for wave in study.waves) > 0
    assert study.screen(study.propose(5)).plausible.all()
    assert contents(folder) == before


def test_importing_loads_nothing_heavy():
    heavy = {"numpy", "pandas", "numba", "jax", "bokeh", "panel"}
    code = f"import sys, hmwidgets.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_wave_that_remembers_runs_judges_them_as_its_cut_does(sir_study):
    wave = hm.Study.open(sir_study.path).waves[0]
    x = np.vstack([wave.arrays.population.points[:50], np.random.default_rng(0).random((50, 3))])
    for runs in (x[:30], x, x[:70], x[::-1], x[:0], x):
        assert (wave.keeps_runs(runs) == wave.cut.keeps(runs)).all()
