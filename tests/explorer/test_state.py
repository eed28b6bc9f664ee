import shutil

import numpy as np
import pytest
from explorer_oracle import CO2, IMAGE, TEX, A, X
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import hmwidgets as hm
from hmwidgets.widgets import Controls, LivePlot, LiveSummary, State


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def state(awkward):
    return State(awkward.survey)


@pytest.fixture
def copied(awkward, tmp_path):
    return hm.Study.open(shutil.copytree(awkward.survey.study.path, tmp_path / "study"))


def test_sliders_set_each_targets_interval(state):
    state.set(error=2, discrepancy=0.5, extra_discrepancy=1, cutoff=2, sd={CO2: 1.0})
    own = np.array([2.5, 0.08, 0.15]) ** 2 + np.array([1, 0, 0.05]) ** 2
    total = np.sqrt(np.array([2, 0.16, 0.3]) ** 2 + np.array([0.5, 0, 0.025]) ** 2 + own)
    assert_allclose(state.view.targets.goals.interval[1], [400, 0.1, 1] + 2 * total)


def test_exploring_writes_nothing_and_reset_returns(state, awkward):
    before = contents(awkward.survey.study.path)
    state.set(error=1.7, rule="second-max", datasets=["<i>A</i>"], inputs=[A, X])
    assert state.changed and state.view.volume.value > awkward.volume.value
    assert (state.max_cutoff, state.second_cutoff) == (0, 3)
    state.reset()
    assert not state.changed and state.inputs == [A, X]
    assert state.view.volume == awkward.survey.study.volume()
    assert_array_equal(state.view.rows, awkward.rows)
    assert contents(awkward.survey.study.path) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("error", -1),
        ("error", float("nan")),
        ("error", "2"),
        ("cutoff", 0),
        ("budget", 0.9),
        ("rule", "least"),
        ("wave", 3),
        ("inputs", []),
        ("outputs", []),
        ("outputs", ["CO2"]),
        ("datasets", ["C"]),
        ("sd", {CO2: -1}),
        ("sd", {"CO2": 1}),
        ("condition", "x >"),
        ("condition", "open('file', 'w') > 0"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(state, name, value):
    values, view = state.values, state.view
    with pytest.raises(hm.InputError):
        setattr(state, name, value)
    assert state.values == values and state.view is view


def test_controls_and_code_stay_in_step(state):
    controls, other = Controls(state), Controls(state)
    controls["cutoff"].value = 2.5
    assert state.cutoff == other["cutoff"].value == 2.5
    state.error = 7
    assert controls["error"].value == controls["error"].max == 7
    controls["output"].value = TEX
    controls["output_sd"].value = 0.3
    controls["output"].value = CO2
    assert state.sd == {TEX: 0.3} and controls["output_sd"].value == 2.5
    controls["outputs"].value = ()
    assert controls["outputs"].value == (CO2, IMAGE, TEX) and "At least one" in state.notice


def test_pieces_follow_the_state(state):
    bars, summary = LivePlot(state, "resolution"), LiveSummary(state)
    source = bars.layout[0].object.select_one({"name": "resolved"})
    before = source.data["resolution"].copy()
    state.error = 2
    assert (source.data["resolution"] < before).all()
    assert "the study&#x27;s region" in summary.layout.object
    state.attempt(condition="<b>y</b> > 1")
    assert "&lt;b&gt;y" in summary.layout.object


def test_apply_records_the_judgements_and_gives_the_region_that_was_shown(copied):
    state = State(copied, error=1.5, discrepancy_sd={IMAGE: 0.1}, outputs=[CO2, IMAGE], budget=0.1)
    shown = state.view.volume.value
    state.apply()
    study = hm.Study.open(copied.path)
    assert_allclose(study.targets.sd, [3.75, 0.12, 0.225])
    assert_allclose(study.targets.discrepancy_sd, [1, 0.1, 0.05])
    assert study.waves[-1].record.used == [CO2, IMAGE] and study.waves[-1].judgements.budget == 0.1
    assert_allclose(study.volume().value, shown, rtol=0.15)
    assert not state.changed and state.error == 1 and state.view.volume == study.volume()


def test_apply_never_undoes_anothers_change(copied):
    state = State(copied, error=2)
    hm.Study.open(copied.path).update(budget=0.02)
    before = contents(copied.path)
    with pytest.raises(hm.InputError, match="changed after"):
        state.apply()
    assert contents(copied.path) == before


def test_there_must_be_a_study_with_a_wave(tmp_path):
    with pytest.raises(hm.InputError, match="no wave yet"):
        hm.explore(hm.Study.create(tmp_path, {"x": (0, 1)}, {"y": {"lower": 0}}))
    with pytest.raises(hm.InputError, match=r"Study\.open"):
        hm.explore(tmp_path)


def test_blas_leaves_the_other_cores_to_the_browser_during_a_change(awkward):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    state, seen = State(awkward.survey), []
    state.on_change(lambda: seen.append(threads()))
    with threadpool_limits(2):
        state.error = 1.2
        assert (seen, threads()) == ([{1}], {2})
