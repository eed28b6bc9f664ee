"""Known boundaries through the front door: with default settings, in a study, and when wrong."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmwidgets as hm

BOX = {"a": (0.2, 2), "b": (0, 1), "c": (0, 3)}


@hm.vectorised
def model(p):
    return pd.DataFrame({"y": np.sin(2 * p.c) * (1 + p.b) + 0.3 * p.a * p.b, "z": p.a + p.b**2})


def on_b(p):
    return {"y": np.sin(2 * p.c)}


def on_a(p):
    return {"y": np.sin(2 * p.c) * (1 + p.b)}


BOUNDARIES = [hm.Boundary("b", 0, on_b), hm.Boundary("a", 0, on_a)]


def uniform(n, seed):
    x = np.random.default_rng(seed).uniform(*np.transpose(list(BOX.values())), (n, 3))
    return pd.DataFrame(x, columns=list(BOX))


RUNS, POINTS = uniform(16, 0), uniform(300, 1)


def fit(boundaries, runs=RUNS, **options):
    return hm.fit_emulators(runs, model(runs), boundaries=boundaries, **{"inputs": BOX} | options)


def rmse(emulators):
    return ((emulators.predict(POINTS).mean - model(POINTS)) ** 2).mean() ** 0.5


def test_boundaries_cut_the_error_of_the_outputs_that_they_give():
    adjusted, plain = fit(BOUNDARIES), fit([])
    assert rmse(adjusted).y < rmse(plain).y / 5
    assert rmse(adjusted).z == rmse(plain).z
    assert adjusted.validate(POINTS, model(POINTS)).coverage.y > 0.95
    assert "2 known boundaries" in adjusted.diagnostics.emulator.y
    mean, sd = adjusted.predict(POINTS.assign(b=0.0))
    assert_allclose(mean.y, np.sin(2 * POINTS.c), atol=1e-6)
    assert sd.y.max() < 1e-5


def test_the_function_sees_only_points_exactly_on_its_boundary_and_few_of_them():
    seen = []
    inputs = {"a": (0.2, 2, "sqrt"), "b": (0, 1), "c": (0, 3)}
    emulators = fit([hm.Boundary("a", 0, lambda p: seen.append(p) or on_a(p))], inputs=inputs)
    assert (pd.concat(seen).a == 0).all()
    seen.clear()
    emulators.predict(POINTS)
    assert sum(map(len, seen)) == len(POINTS)


def test_categories_and_whole_numbers_reach_the_function_as_such():
    inputs = pd.DataFrame(
        {"name": ["kind", "a", "n"], "lower": [None, 0, 1], "upper": [None, 1, 5]}
        | {"type": ["", "", "integer"], "levels": ["u|v|w", "", ""]}
    )

    def g(p):
        return p.kind.map({"u": 1.0, "v": 5.0, "w": -2.0}) * np.cos(p.n) + np.sin(3 * p.a)

    rng = np.random.default_rng(0)
    x = pd.DataFrame({"kind": list("uvw") * 7, "a": rng.random(21), "n": rng.integers(1, 6, 21)})
    emulators = hm.fit_emulators(
        x, g(x).to_frame("y"), inputs=inputs, boundaries=[hm.Boundary("a", 0, g)]
    )
    assert_allclose(emulators.predict(x.assign(a=0.0)).mean.y, g(x.assign(a=0.0)), atol=1e-6)


def test_runs_on_a_boundary_do_no_harm():
    runs = pd.concat([RUNS, uniform(4, 5).assign(b=0.0)], ignore_index=True)
    assert rmse(fit(BOUNDARIES, runs)).y < rmse(fit([], runs)).y / 5


def test_a_boundary_that_contradicts_nearby_runs_is_reported_and_left_out():
    wrong, runs = [hm.Boundary("b", 0, lambda p: {"y": np.sin(2 * p.c) + 0.4})], uniform(40, 2)
    with pytest.warns(UserWarning, match="b = 0 cannot be used for 'y': it contradicts the runs"):
        emulators = fit(wrong, runs)
    assert rmse(emulators).y == rmse(fit([], runs)).y
    assert "contradicts" in repr(emulators)


def test_a_boundary_that_contradicts_a_run_on_it_is_refused():
    runs = pd.concat([RUNS, pd.DataFrame({"a": [1.0], "b": [0.0], "c": [0.0]})], ignore_index=True)
    with pytest.raises(hm.InputError, match="it gives 1 where a run on it gave 0"):
        fit([hm.Boundary("b", 0, lambda p: {"y": np.cos(2 * p.c)})], runs)


@pytest.mark.parametrize(
    ("boundaries", "message"),
    [
        ([BOUNDARIES[0], hm.Boundary("a", 0, lambda p: {"y": p.c})], "contradict each other"),
        ([hm.Boundary("bb", 0, on_b)], "not an input"),
        (BOUNDARIES[:1] * 2, "given twice"),
        ([hm.Boundary(axes, [0, 0], on_b) for axes in (["a", "b"], ["b", "c"])], "no closed form"),
        ([hm.Boundary("b", 0, lambda p: {"w": p.a})], "none of 'y', 'z'"),
        ([hm.Boundary("b", 0, lambda p: p.a)], "named column per output"),
        ([hm.Boundary("b", 0, lambda p: model(p)[:3])], "one row per point"),
        ([hm.Boundary("b", 0, lambda p: {"y": p.a.where(p.c < 2)})], "no finite 'y' at"),
        ([hm.Boundary("b", 0, lambda p: p.missing)], "failed on a DataFrame"),
        ([("b", 0, on_b)], "list of hm.Boundary"),
    ],
)
def test_unusable_boundaries_are_refused(boundaries, message):
    with pytest.raises(hm.InputError, match=message):
        fit(boundaries)


def test_a_boundary_must_suit_the_scale_and_the_model():
    with pytest.raises(hm.InputError, match="log scale of 'a' never reaches 0"):
        fit(BOUNDARIES, inputs=BOX | {"a": (0.2, 2, "log")})
    with pytest.raises(hm.InputError, match="With known boundaries, the model is 'network'"):
        fit(BOUNDARIES, model="network")
    with pytest.raises(hm.InputError, match="one value for each"):
        hm.Boundary(["a", "b"], 0, on_a)


TARGETS = {"y": {"value": 1.2, "sd": 0.03}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boundaries") / "study"
    study = hm.Study.create(folder, BOX, TARGETS, simulator=model, boundaries=BOUNDARIES, seed=1)
    study.run(2, 15)
    return study


def test_a_study_with_boundaries_cuts_deeper_and_keeps_the_matches(study, tmp_path):
    plain = hm.Study.create(tmp_path, BOX, TARGETS, simulator=model, seed=1)
    plain.run(1, 15)
    points = uniform(10_000, 3)
    matches = points[(model(points).y - 1.2).abs() <= 0.09]
    assert study.screen(matches).plausible.mean() > 0.99
    assert study.volume(wave=1).value < plain.volume().value / 2
    assert study.volume().value < 1.2 * len(matches) / len(points)
    assert study.waves[-1].record.notes == []


def test_a_first_wave_keeps_away_from_a_boundary(study):
    assert study.runs().loc[1].b.median() > 0.55


def test_a_study_needs_no_function_to_be_opened_edited_or_continued(study, tmp_path):
    copy = hm.Study.open(shutil.copytree(study.path, tmp_path / "copy"))
    pd.testing.assert_frame_equal(copy.predict(POINTS).mean, study.predict(POINTS).mean)
    copy.undo()
    copy.update(targets={"y": {"value": 1.2, "sd": 0.05}})
    assert "2 known boundaries" in copy.waves[0].diagnostics.emulator.y
    for table in copy.path.glob("boundaries/*-02.csv"):
        table.unlink()
    assert "give its function again" in copy.add_wave().record.notes[0]

    changed = [BOUNDARIES[0], hm.Boundary("a", 0, lambda p: {"y": 2 * on_a(p)["y"]})]
    with pytest.raises(hm.InputError, match="a = 0 no longer gives the values"):
        hm.Study.open(copy.path, boundaries=changed, simulator=model).run(1, 10)
    assert len(copy.runs()) == 30


def test_a_study_notes_a_wrong_boundary_and_goes_on_without_it(tmp_path):
    study = hm.Study.create(tmp_path, BOX, TARGETS, simulator=model, seed=1)
    volume = study.run(1, 40).volume
    study.update(boundaries=[hm.Boundary("b", 0, lambda p: {"y": np.sin(2 * p.c) + 0.4})])
    assert "contradicts the runs" in study.waves[0].record.notes[0]
    assert study.volume() == volume


def test_a_true_boundary_that_only_adds_noise_is_left_out():
    def rippled(p):
        return model(p).y + 0.1 * np.sin(1e4 * p.to_numpy() @ [1.0, 1.4, 1.7])

    runs = uniform(120, 4)
    known = [hm.Boundary(name, 0, rippled) for name in ("b", "c")]
    with pytest.warns(UserWarning, match="predicted clearly worse"):
        emulators = hm.fit_emulators(
            runs, rippled(runs).to_frame("y"), inputs=BOX, boundaries=known
        )
    assert "boundar" not in emulators.diagnostics.emulator.y


def test_a_run_that_surprises_widens_the_variance_near_it_alone():
    def spiked(p):
        spike = np.exp(-60 * ((p.b - 0.7) ** 2 + (p.c / 3 - 0.5) ** 2))
        return pd.DataFrame({"y": np.sin(2 * p.c) * (1 + p.b) + p.b * spike**4})

    runs = pd.concat([uniform(60, 2), pd.DataFrame({"a": [1], "b": 0.7, "c": 1.5})])
    runs = runs.reset_index(drop=True)
    emulators = hm.fit_emulators(runs, spiked(runs), inputs=BOX, boundaries=BOUNDARIES[:1])
    remainder = emulators.members.members[0].remainder
    near, far = remainder.surprises.widening(np.array([[0.45, 0.71, 0.51], [0.0, 0.1, 0.0]]))
    assert near > 4 and far == 1
