"""Integers, categories, fixed inputs, constraints, and each form of target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hmwidgets as hm
from hmwidgets.problem.condition import Condition
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.targets import Targets

MIXED = {
    "rate": (0, 1),
    "doses": {"lower": 1, "upper": 5, "type": "integer"},
    "masks": {"type": "switch"},
    "soil": {"levels": ["=clay", "NA", "01"]},
    "g": {"value": 9.8},
}
SOILS = {"=clay": 0.0, "NA": 5.0, "01": 0.3}


def mixed(rate, doses, masks, soil, g):
    assert isinstance(doses, int)
    return {"y": np.exp(rate) + 0.5 * doses + masks + SOILS[soil] + g}


def test_volumes_and_samples_respect_every_kind_of_input(tmp_path):
    targets, rule = {"y": {"lower": 13, "upper": 14}}, "doses + 2 * rate <= 5"
    hm.Study.create(tmp_path, MIXED, targets, constraints=rule, seed=1)
    study = hm.Study.open(tmp_path, simulator=mixed)
    axes = [np.arange(0.0025, 1, 0.005), range(1, 6), [0, 1], SOILS, [9.8]]
    box = pd.MultiIndex.from_product(axes, names=list(MIXED)).to_frame(index=False)
    allowed = box.doses + 2 * box.rate <= 5
    assert study.volume().value == pytest.approx(allowed.mean(), rel=0.03)
    assert study.run(2, 60).failed == 0
    y = pd.Series([mixed(**row)["y"] for row in box.to_dict("records")])
    truth, screened = allowed & y.between(13, 14), hm.Study.open(tmp_path).screen(box)
    assert screened.plausible[truth].mean() > 0.99
    assert (screened.ruled_out_by[~allowed] == rule).all()
    assert study.volume().value == pytest.approx(truth.mean(), rel=0.1)
    for table in (study.sample(500), study.propose(20), study.matches()):
        assert set(table.soil) == {"=clay", "01"}
        assert (table.doses % 1 == 0).all()
        assert (table.doses + 2 * table.rate <= 5).all()
        assert (table.g == 9.8).all()


def test_a_small_grid_is_never_run_twice(tmp_path):
    inputs = {name: {"lower": 0, "upper": 3, "type": "integer"} for name in "ab"}
    study = hm.Study.create(tmp_path, inputs, {"y": {"lower": 1.5}}, seed=1)
    design = study.propose(50)
    assert len(design) == len(design.drop_duplicates()) == 16


@pytest.mark.parametrize("seed", range(20))
def test_inputs_survive_the_cube_and_the_folder(seed, tmp_path):
    rng = np.random.default_rng(seed)
    lower = np.round(rng.lognormal(1, 2, 4)) + 1
    table = pd.DataFrame({"name": ["λ", "a/b [m]", "=1+1", "class"], "lower": lower})
    table["upper"] = lower + np.round(rng.lognormal(2, 2, 4)) + 1
    table["scale"] = rng.choice(["linear", "log", "sqrt"], 4)
    table["type"], table["unit"] = rng.choice(["real", "integer"], 4), ["kg", "", '"m"', "<b>"]
    study = hm.Study.create(tmp_path, table, {"y": {"value": rng.normal(), "sd": rng.random()}})
    again = hm.Study.open(tmp_path)
    assert_frame_equal(again.inputs, Inputs.read(table).table())
    assert_frame_equal(again.targets, study.targets)
    inputs, x = again.definition.inputs, rng.random((200, 4))
    points = inputs.from_unit(x)
    assert_allclose(inputs.from_unit(inputs.points(points)[0]), points, rtol=1e-9)
    assert_allclose(inputs.from_unit(inputs.grid.snap(x)), points, rtol=1e-9)


@pytest.mark.parametrize(
    ("row", "interval"),
    [
        ({"value": 10, "sd": 1}, (7, 13)),
        ({"value": 10, "variance": 4, "cutoff": 2}, (6, 14)),
        ({"value": 10, "sd": 3, "discrepancy_sd": 4}, (-5, 25)),
        ({"value": -10, "sd": "5%"}, (-11.5, -8.5)),
        ({"value": 10, "sd": 1, "bias": 2}, (9, 15)),
        ({"lower": 1, "upper": 4, "value": 2.5, "sd": 0.5}, (1, 4)),
        ({"lower": 1}, (1, np.inf)),
        ({"upper": 1, "sd": 1}, (-np.inf, 4)),
        ({"trend": "Up"}, (0.182, 2.303)),
        ({"trend": "no-change"}, (-0.336, 0.336)),
    ],
)
def test_forms_of_target(row, interval):
    targets = Targets.read({"y": row})
    for read in (targets, Targets.read(targets.table())):
        assert_allclose(np.ravel(read.goals.interval), interval, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": {"a": (1, 1)}}, "must be less than upper"),
        ({"inputs": {"a": (0, 1, "log")}}, "log scale cannot start at 0"),
        ({"inputs": [{"name": "a", "lower": 0}]}, "no column for 'upper'"),
        ({"inputs": {"a": {"lower": 0.5, "upper": 3, "type": "integer"}}}, "whole numbers"),
        ({"inputs": {"a": {"levels": ["x", "X"]}}}, "different levels"),
        ({"inputs": {f"x{j}": (0, 1) for j in range(501)}}, "limit is 500"),
        ({"inputs": {"y": (0, 1)}}, "both an input and a target"),
        ({"targets": {"y": {"value": 1, "sd": -1}}}, "sd is negative"),
        ({"targets": {"y": {"value": 1}}}, "needs an sd"),
        ({"targets": {"y": {"value": 1, "sd": 1, "cutof": 2}}}, "Rename it 'cutoff'"),
        ({"targets": {"y": {"value": 1, "sd": 1, "lower": 0, "upper": 1}}}, "disagrees"),
        ({"targets": {"y": {"lower": 0, "error_corr[y]": 0.5}}}, "not a correlation matrix"),
        ({"rule": "strict"}, "must be one of"),
        ({"constraints": "a > 2"}, "No input within the ranges"),
        ({"constraints": "aa < 1"}, "unknown name 'aa'"),
        ({"constraints": "a.real < 1"}, "Cannot work out"),
        ({"simulator": "nowhere:f"}, "Cannot load the simulator"),
    ],
)
def test_a_bad_definition_is_named_and_makes_no_folder(tmp_path, change, message):
    good = {"inputs": {"a": (0, 1)}, "targets": {"y": {"value": 1, "sd": 1}}}
    with pytest.raises(hm.InputError, match=message):
        hm.Study.create(tmp_path / "study", **good | change)
    assert not (tmp_path / "study").exists()


def test_conditions_take_any_name():
    table = pd.DataFrame({"lambda": [1, 2, 3], "CO2 (ppm)": [5.0, 1, 9], "s": ["x", "y", "x"]})
    text = "1 < lambda <= CO2 (ppm)^0.5 and s == 'x' or log(CO2 (ppm)) == 0"
    assert list(Condition.read(text, list(table)).holds(table)) == [False, True, True]


def test_discrepancy_from_extra_runs():
    runs = pd.DataFrame({"a": [0.1] * 3 + [0.6] * 3, "g": [1, 2, 3] * 2, "y": [1, 2, 3, 0, 3, 6]})
    found = hm.estimate_discrepancy(runs, {"a": (0, 1), "g": {"value": 2}})
    assert found["y"] == pytest.approx(np.sqrt((1 + 9) / 2))
