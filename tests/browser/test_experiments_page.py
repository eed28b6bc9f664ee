"""The experiments tab of the served explorer, the explorer in JupyterLab, and the report."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import hmwidgets as hm
from hmwidgets.cli import main
from hmwidgets.experiments import Power, SpaceCutOut
from hmwidgets.study.experiment_sources import first_guess

NAME = "<img src=x onerror=alert(1)>"
SHOWS = """(expected) => (window.Bokeh?.documents ?? []).some((document) => {
    const data = document.get_model_by_name("ranking")?.data
    return data && expected.every((utility, k) => Math.abs(data.utility[k] - utility) < 1e-6)
})"""


def shows(page, ranking):
    page.wait_for_function(SHOWS, arg=ranking["utility"].tolist())


@pytest.fixture
def table(tmp_path):
    a, b = np.random.default_rng(0).random((2, 150))
    pd.DataFrame({NAME: 3 * a, "$$b$$": 2 * b, "sum": a + b}).to_csv(
        tmp_path / "t.csv", index=False
    )
    return tmp_path / "t.csv"


def test_served_tab(page, serve, tmp_path):
    inputs, targets = {"a": (0, 1), "b": (0, 1)}, {"seen": {"value": 1, "sd": 0.1}}
    study = hm.Study.create(tmp_path / "study", inputs, targets, seed=1)
    runs = study.propose(30)
    study.add_wave(runs.assign(seen=runs.a + runs.b, p=runs.a, q=runs.a * runs.b, r=runs.b**3))
    experiments, _ = first_guess(study)
    page.goto(serve(study.path))
    page.get_by_role("button", name="Experiments").click()
    shows(page, experiments.rank())
    page.locator(".hmw-transform select").select_option("power")
    shows(page, experiments.rank(Power(SpaceCutOut())))
    page.locator(".hmw-log_alpha .noUi-handle").press("ArrowRight")
    shows(page, experiments.rank(Power(SpaceCutOut(), 10**-0.2)))
    page.locator(".hmw-n .noUi-handle").press("ArrowRight")
    chosen = experiments.choose(2, Power(SpaceCutOut(), 10**-0.2)).chosen
    expect(page.locator(".hmw-advice .headline")).to_have_text(f"Choose {', '.join(chosen)}.")


@pytest.mark.slow
def test_in_jupyter_lab(page, lab, table):
    lab.open(page, f"import hmwidgets as hm\nhm.explore_experiments({str(table)!r}, 0.2)")
    lab.run(page, 0)
    shows(page, hm.rank_experiments(table, 0.2))
    expect(page.locator(".hmw-advice .headline")).to_have_text(f"Best: {NAME}.")
    page.locator(".hmw-transform select").select_option("power")
    shows(page, hm.rank_experiments(table, 0.2, criterion=Power(SpaceCutOut())))


@pytest.mark.slow
def test_report(page, table):
    arguments = ["experiments", str(table), "--sd", "0.2", "-n", "2", "--report"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    page.goto(table.with_name("t-experiment.html").as_uri())
    shows(page, hm.rank_experiments(table, 0.2))
    expect(page.get_by_text(f"Choose {NAME}, $$b$$.")).to_be_visible()
    expect(page.locator(".bk-Figure")).to_have_count(7)
