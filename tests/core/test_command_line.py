import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import hmwidgets as hm
from hmwidgets.cli import main


def hmw(line, status=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inputs.csv").write_text("name,lower,upper\na,0,1\nb,0,2\n")
    Path("targets.csv").write_text("name,value,sd\ny,1,0.05\n")
    Path("cli_model.py").write_text("def f(a, b):\n    return {'y': a * a + b}\n")
    hmw("init s --inputs inputs.csv --targets targets.csv --seed 1 --simulator cli_model:f")


def test_waves_by_hand_and_by_simulator():
    hmw("propose s -n 20 -o design.csv")
    runs = pd.read_csv("design.csv").eval("y = a * a + b").round(5)
    runs[:8].to_csv("first.csv")
    runs[8:].to_csv("second.csv", sep=";")
    assert "Held: 8" in hmw("add s first.csv --hold").output
    assert "Wave 1, with 20 new runs" in hmw("add s second.csv").output
    hmw("run s --waves 1 --runs 12 --rule max --cutoffs 2.9")
    waves = json.loads(hmw("status s --json").stdout)["waves"]
    assert [(w["runs"], w["failed"], w["rule"]) for w in waves] == [
        (20, 0, "joint"),
        (12, 0, "max"),
    ]
    assert waves[1]["volume"] == hm.Study.open("s").volume().value
    assert "You can stop" in hmw("status s").output

    hmw("sample s -n 30 -o sample.csv")
    hmw("screen s sample.csv -o screened.csv")
    hmw("predict s sample.csv -o predicted.csv")
    assert pd.read_csv("screened.csv").plausible.sum() == 30
    assert pd.read_csv("predicted.csv").eval("abs(y - a * a - b)").max() < 1e-3

    Path("targets.csv").write_text("name,value,sd\ny,1,0.1\n")
    hmw("update s --targets targets.csv")
    hmw("undo s")
    assert hm.Study.open("s").volume().value == pytest.approx(2 * waves[0]["volume"], rel=0.15)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status nowhere", "is not a study"),
        ("add s missing.csv", "missing.csv"),
        ("add s inputs.csv", "no column for the input"),
        ("screen s inputs.csv", "no column for the input"),
        ("propose s -n 0", "whole number from 1"),
        ("propose s -n 5 -o s/study.toml", "study's own files"),
        ("run s --cutoffs three", "give numbers"),
        ("demo sir s", "another study"),
        ("report s", "no wave yet"),
    ],
)
def test_a_mistake_exits_with_2_and_a_message(line, message):
    assert message in hmw(line, status=2).stderr
