import io
import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import hmwidgets as hm
from hmwidgets import experiments as x
from hmwidgets.cli import main
from hmwidgets.experiments.simulators import draw_simulators
from hmwidgets.study.experiments import Experiments

CUT = x.SpaceCutOut()


def test_an_sd_for_each_candidate_is_matched_by_name(outputs):
    sd = pd.Series(0.2, outputs.columns[::-1]).mask(lambda s: s.index == "q", 5.0)
    ranking = hm.rank_experiments(outputs, sd)
    assert (ranking.index[0], set(ranking.index[-2:])) == ("p", {"q", "flat"})


def test_the_same_seed_gives_the_same_ranking_on_any_number_of_threads(outputs, monkeypatch):
    tables = []
    for threads in "13":
        monkeypatch.setenv("HMW_THREADS", threads)
        tables.append(hm.rank_experiments(outputs, 0.2, criterion=x.Log(CUT), given="t"))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sd": None}, "'p' has no error"),
        ({"sd": -1}, "sd of the candidate 'p' is -1"),
        ({"sd": "0.1"}, "sd of the candidate 'p' is '0.1'"),
        ({"sd": {"p": 1}}, "sd of the candidate 'q' is missing"),
        ({"sd": [1, 2]}, "2 values for 6 candidates"),
        ({"sd": 1e-14}, "'p' has outputs over 1e12 errors apart"),
        ({"cost": [1, 1, -2, 1, 1, 1]}, "cost of the candidate 'r' is -2"),
        ({"setups": {"lab": {"flta": 3}}}, "no candidate 'flta'. Did you mean 'flat'"),
        (
            {"cost": [4, 4, 3, 4, 4, 4], "budget": 2},
            "budget of 2 is below every cost.*'r', needs 3",
        ),
        ({"budget": {"time": 2}}, "kind of cost in the budget is 'time'"),
        ({"cost": 0, "criterion": x.PerCost(CUT)}, "'p' has a cost of 0"),
        ({"criterion": x.PerCost(CUT, kind="time")}, "kind of cost is 'time'"),
        ({"criterion": "esco"}, "'esco' is not a criterion"),
        ({"criterion": x.Resolution("k")}, "names 'k'"),
        ({"criterion": x.SpaceCutOut(x.Within("k"))}, "names 'k'"),
        ({"criterion": x.SpaceCutOut(lambda p: -p["p"])}, "weights must be a number, 0 or more"),
        ({"criterion": x.SpaceCutOut(worth=np.cos)}, "worth must"),
        ({"criterion": x.Resolution(["p", "q", "flat"])}, "determinant .* is 0 already"),
        ({"n": 7}, "With 6 candidates, the number of experiments is 7"),
        ({"n": 2.5}, "whole number"),
        ({"reach": 2}, "No set was found that reaches"),
        ({"given": "z"}, "no candidate 'z'"),
        ({"df": 2}, "df"),
        ({"repeats": 0}, "repeats"),
        ({"correlation": -0.9}, "No errors can have these correlations"),
        ({"cutof": 2}, "Did you mean 'cutoff'"),
        ({"points": pd.DataFrame({"a": [1, 2]})}, "2 points but 200 rows"),
        ({"n": 40, "repeat": True, "search": "exhaustive"}, "over 200,000 sets"),
    ],
)
def test_bad_input_is_named(options, message, outputs):
    with pytest.raises(hm.InputError, match=message):
        hm.choose_experiments(outputs, **{"sd": 0.2} | options)


def test_bad_tables_are_named(outputs, points):
    for bad in (np.nan, np.inf):
        with pytest.raises(hm.InputError, match=r"row 5: .* candidate 's'"):
            hm.rank_experiments(outputs.assign(s=outputs.s.mask(outputs.index == 4, bad)), 0.2)
    with pytest.raises(hm.InputError, match="column 'label': 'x' is not a number"):
        hm.rank_experiments(outputs.assign(label="x"), 0.2)
    with pytest.raises(hm.InputError, match="empty"):
        hm.rank_experiments(outputs[:0], 0.2)
    with pytest.raises(hm.InputError, match="too many"):
        hm.rank_experiments(np.zeros((2, 5001)), 0.2)
    everything = x.Resolution(list("abc"))
    with pytest.raises(hm.InputError, match="12 points are too few for the determinant"):
        hm.rank_experiments(outputs[:12], 0.2, criterion=everything, points=points[:12])
    with pytest.warns(UserWarning, match="too few of the 200 points for the determinant"):
        hm.rank_experiments(outputs, 0.002, criterion=everything, points=points)


def test_a_correlation_table_is_matched_by_name(outputs):
    table = pd.DataFrame([[1, 0.9], [0.9, 1]], ["q", "p"], ["q", "p"])
    named, common = (Experiments(outputs, 0.4, cutoff=1, correlation=c) for c in (table, 0.9))
    apart = Experiments(outputs, 0.4, cutoff=1)
    assert named.utility(["p", "q"]) == pytest.approx(common.utility(["p", "q"]), abs=0.006)
    assert named.utility(["p", "q"]) < apart.utility(["p", "q"]) - 0.03
    assert named.utility(["p", "t"]) == pytest.approx(apart.utility(["p", "t"]), abs=0.006)


def test_a_table_of_details(outputs, tmp_path):
    path = tmp_path / "details.csv"
    path.write_text("Name;sd;cost;setup:lab;cost:days;group\np;0,3;2;5;1;x\nt;;3;5;;y\nr;;1;;2;y\n")
    experiments = Experiments(outputs, 0.2, details=path)
    assert (experiments.names, experiments.groups) == (list("ptr"), list("xyy"))
    assert experiments.utility(list("ptr"), x.Cost()) == 11
    assert experiments.utility(list("ptr"), x.Cost("days")) == 3
    same = Experiments(outputs[["p", "t"]], [0.3, 0.2])
    assert experiments.utility(["p", "t"]) == same.utility(["p", "t"])
    with pytest.raises(hm.InputError, match="'costs', which would be ignored"):
        Experiments(outputs, 0.2, details={"p": {"costs": 2}})


def test_every_source_of_a_study_gives_much_the_same_ranking(study, model):
    truth = study.experiments(0.2, source=model, points=600).rank()["utility"]
    assert set(truth.index) == {"p", "q", "r", "s", "t", "flat"}
    for source, tolerance in (("emulators", 0.02), ("simulators", 0.02), ("runs", 0.12)):
        size = {} if source == "runs" else {"points": 600}
        ranking = study.experiments(0.2, source=source, **size).rank()
        assert_allclose(ranking["utility"][truth.index], truth, atol=tolerance)


def test_drawn_simulators_have_the_emulators_covariance(study):
    emulators = study.waves[0].emulators_of(["t"])
    at = np.array([[1.3, 1.3, 1.3], [1.35, 1.3, 1.3], [-0.4, 0.5, -0.3]])
    drawn = draw_simulators(emulators, at, 20_000, np.random.default_rng(0))[..., 0]
    latent, expected = emulators.warp(drawn.reshape(-1, 1)), emulators.covariance(at, at, 0)
    assert_allclose(np.cov(latent.reshape(-1, 3).T), expected, atol=0.04 * expected.max())


@pytest.mark.parametrize("source", ["emulators", "simulators", "function"])
def test_an_input_of_a_study_as_the_control(source, study, model):
    options = {"source": model if source == "function" else source, "control": {"c": [0.1, 0.9]}}
    experiments = study.experiments(0.2, points=150, candidates=["s", "t"], **options)
    table = experiments.by_control()
    assert table.at["s", 0.9] > 0.4 > 0.05 > table.at["s", 0.1]
    assert table.loc["t"].max() < 0.02
    assert experiments.candidates.inputs == ["a", "b"]
    with nullcontext() if source == "function" else pytest.raises(hm.InputError, match="only from"):
        study.experiments(0.2, points=20, **options | {"control": {"c": [2]}})


def test_the_result_of_an_experiment_continues_the_study(study, tmp_path):
    study = hm.Study.open(shutil.copytree(study.path, tmp_path / "study"))
    before = study.volume().value
    with pytest.raises(hm.InputError, match="No run has the output 'flta'"):
        study.add_observations({"flta": {"value": 1.5, "sd": 0.1}})
    study.add_observations({"p": {"value": 1.5, "sd": 0.1}}, dataset="B")
    assert study.targets["dataset"].tolist() == ["", "B"]
    assert study.volume().value < before / 2
    assert study.sample(200)["a"].between(0.35, 0.65).all()
    assert "p" not in study.experiments(0.2, points=50).names


def hmw(*arguments):
    return CliRunner().invoke(main, ["experiments", *map(str, arguments)])


def test_command_on_a_study(study):
    result = hmw(
        study.path, "--sd", 0.2, "--points", 200, "--resolve", "c", "--mix", 0.8, "-o", "-"
    )
    table = pd.read_csv(io.StringIO(result.stdout), index_col=0)
    criterion = 0.2 * CUT + 0.8 * x.Resolution("c")
    assert_allclose(table, study.experiments(0.2, points=200).rank(criterion))
    result = hmw(study.path, "--sd", 0.2, "--points", 200, "-n", 2, "--control", "c", "0.2,0.8")
    assert "Choose " in result.stdout
    assert " @ 0.8" in result.stdout


def test_command_on_a_table(outputs, tmp_path):
    path, table = tmp_path / "outputs.csv", outputs.rename(columns={"q": "=q()"})
    table.to_csv(path, index=False)
    result = hmw(path, "--sd", 0.2, "--budget", 2, "--transform", "power", "-o", tmp_path / "o.csv")
    choice = hm.choose_experiments(table, 0.2, budget=2, criterion=x.Power(CUT))
    written = pd.read_csv(tmp_path / "o.csv")
    assert written["utility"].iloc[-1] == pytest.approx(choice.utility)
    assert "'=q()" in hmw(path, "--sd", 0.2, "-o", "-").stdout
    for arguments, message in [
        ((path,), "has no error"),
        ((path, "--sd", 0.2, "--budget", 0), "below every cost"),
        ((path, "--sd", 0.2, "--alpha", 2), "has no alpha"),
        ((path, "--sd", 0.2, "-o", path), "the file being read"),
        ((tmp_path / "absent.csv", "--sd", 0.2), "Cannot read"),
    ]:
        result = hmw(*arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.output
