"""Simulators that crash, hang and get interrupted: no finished run is lost or made twice."""

import errno
import os
import shlex
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import hmwidgets as hm

INPUTS = {"a": (0, 1), "b": (0, 1)}
TARGETS = {"y": {"value": 1.0, "sd": 0.05}}


def smooth(a, b):
    return {"y": np.sin(2 * a) + b**2}


def new_study(folder, simulator=None, **options):
    return hm.Study.create(folder, INPUTS, TARGETS, simulator=simulator, seed=1, **options)


def assert_same(study, expected):
    found, wanted = (s.runs().sort_values(["wave", "a"]) for s in (study, expected))
    assert_frame_equal(found, wanted, check_exact=True)
    assert [w.record.arrays for w in study.waves] == [w.record.arrays for w in expected.waves]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("whole"), smooth)
    study.run(2, 15)
    return study


def test_every_way_of_calling_gives_the_same_study(uninterrupted, tmp_path):
    ways = {
        "dict": (lambda point: smooth(**point), {}),
        "vectorised": (hm.vectorised(lambda table: smooth(table.a, table.b)), {}),
        "processes": (lambda a, b: {"y": np.sin(2 * a) + b**2}, {"workers": 2}),
        "executor": (smooth, {"executor": ThreadPoolExecutor(3)}),
    }
    for name, (simulator, how) in ways.items():
        study = new_study(tmp_path / name, simulator)
        study.run(2, 15, **how)
        assert_same(study, uninterrupted)


def go_on(folder, simulator):
    study = hm.Study.open(folder, simulator=simulator)
    if len(study.waves) < 2:
        study.run(2 - len(study.waves), 15)
    return study


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(20))
def test_kill_9_at_any_moment(uninterrupted, tmp_path, seed):
    """The moments are the simulator's calls and the steps of saving, of which there are 42."""
    study, calls = new_study(tmp_path / "study"), tmp_path / "calls"
    moment = [int(np.random.default_rng(0).permutation(42)[seed])]

    def tick():
        moment[0] -= 1
        if moment[0] == -1:
            os.kill(os.getpid(), signal.SIGKILL)

    def counted(a, b):
        tick()
        with calls.open("a") as stream:
            stream.write("x")
        return smooth(a, b)

    if (child := os.fork()) == 0:
        try:
            rename = os.replace
            os.replace = lambda *paths: (tick(), rename(*paths), tick())
            go_on(study.path, counted)
        finally:
            os._exit(0)
    assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
    moment[0] = -1
    assert_same(go_on(study.path, counted), uninterrupted)
    assert len(calls.read_text()) == 30


@pytest.mark.parametrize("room", [200, 700, 5_000, 200_000])
def test_a_full_disk(uninterrupted, tmp_path, room):
    resource = pytest.importorskip("resource")
    study, limits = new_study(tmp_path, smooth), resource.getrlimit(resource.RLIMIT_FSIZE)
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            study.run(2, 15)
        except OSError as error:
            os._exit(error.errno)
        finally:
            os._exit(0)
    assert os.WEXITSTATUS(os.waitpid(child, 0)[1]) == errno.EFBIG
    assert_same(go_on(tmp_path, smooth), uninterrupted)


def test_ctrl_c(uninterrupted, tmp_path):
    calls = []

    def interrupted(a, b):
        calls.append(a)
        if len(calls) == 22:
            raise KeyboardInterrupt
        return smooth(a, b)

    study = new_study(tmp_path, interrupted)
    with pytest.raises(KeyboardInterrupt):
        study.run(2, 15)
    study.run(1, 15)
    assert_same(study, uninterrupted)
    assert len(calls) == 31


def test_a_dask_worker_dies(uninterrupted, tmp_path):
    from distributed import Client, LocalCluster

    died = tmp_path / "died"

    def fatal_once(a, b):
        if a > 0.5 and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"y": np.sin(2 * a) + b**2}

    study = new_study(tmp_path / "study", fatal_once)
    quiet = {"dashboard_address": None, "host": "127.0.0.1", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as c, Client(c) as client:
        study.run(2, 15, executor=client.get_executor(pure=False))
    assert died.exists()
    assert_same(study, uninterrupted)


PROGRAM = """
BEGIN {
    a = ARGV[1] + 0; b = ARGV[2] + 0; luck = (a * 1e4) % 1
    print "running", a
    if (luck < 0.1) { print "overflow"; exit 3 }
    if (luck > 0.95) system("sleep 600")
    printf "{\\"y\\": %.12f}", sin(2 * a) + b * b > ARGV[3]
}
"""


def test_a_program_that_crashes_and_hangs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my model.awk").write_text(PROGRAM)
    study = new_study("study", command="awk -f 'my model.awk' {a} {b} {outputs}")
    hm.Study.open("study").run(2, 40, workers=4, timeout=1.5)
    runs = (study := hm.Study.open(study.path)).runs()
    luck, errors = (runs.a * 1e4) % 1, runs["hmw:error"].fillna("")
    assert list(errors.str.contains("exit status 3.*overflow")) == list(luck < 0.1)
    assert list(errors.str.contains("stopped after")) == list(luck > 0.95)
    assert sum(wave.failed for wave in study.waves) == runs.y.isna().sum() > 5
    assert len(list(study.path.glob("logs/*/*/log.txt"))) == 80
    sample = study.sample(500)
    assert (abs(smooth(sample.a, sample.b)["y"] - 1) <= 0.15).mean() > 0.95


def test_names_and_values_reach_a_command_as_text(tmp_path):
    inputs = {"$(touch x); a": (0, 1), "kind": {"levels": ["`touch x`", "b c"]}}
    code = "import json,sys; d=json.load(open(sys.argv[1])); assert d['kind']==sys.argv[3]; "
    code += "json.dump(dict(y=d['$(touch x); a']), open(sys.argv[2],'w'))"
    command = shlex.join([sys.executable, "-S", "-c", code, "{inputs}", "{outputs}", "{kind}"])
    study = hm.Study.create(tmp_path, inputs, TARGETS, command=command, seed=1)
    assert study.run(1, 6).failed == 0
    assert not list(tmp_path.rglob("x"))


def test_a_function_that_hangs_or_dies_costs_one_run(tmp_path):
    def unruly(a, b):
        if a < 1 / 12:
            time.sleep(600)
        if a > 11 / 12:
            os._exit(1)
        return {"y": a + b}

    study = new_study(tmp_path, unruly)
    assert study.run(1, 12, timeout=1).failed == 2
    assert set(study.runs()["hmw:error"].dropna()) == {
        "it was stopped after 1 s",
        "its process died",
    }


def test_retries(tmp_path):
    seen = set()

    def flaky(a, b):
        if a not in seen:
            seen.add(a)
            raise OSError("busy")
        return smooth(a, b)

    assert new_study(tmp_path, flaky).run(1, 10, retries=1).failed == 0


@pytest.mark.parametrize(
    ("simulator", "message"),
    [(lambda a, b: 1 / 0, "ZeroDivisionError"), (lambda a, b: {"Y1": a}, "matched by name")],
)
def test_a_broken_simulator_stops_the_study_at_once(tmp_path, simulator, message):
    study = new_study(tmp_path, simulator)
    with pytest.raises(hm.InputError, match=message):
        study.run(1, 200)
    assert study.runs().empty


@pytest.mark.parametrize("failures", ["avoid", "rule-out"])
def test_clustered_failures_steer_designs_and_rule_out_only_if_asked(tmp_path, failures):
    def cliff(a, b):
        return {"y": np.nan if a > 0.6 else 2 * b, "other": a}

    study = new_study(tmp_path, cliff, failures=failures)
    assert study.run(1, 60).failed == study.runs().y.isna().sum() == 24
    assert (study.propose(100).a > 0.62).mean() < 0.12
    screened = hm.Study.open(tmp_path).screen({"a": [0.3, 0.9], "b": 0.5})
    assert list(screened.ruled_out_by) == ["", "simulator failures" * (failures == "rule-out")]
    assert study.predict({"a": 0.9, "b": 0.5}).mean.other.item() == pytest.approx(0.9)
