"""The built-in templates on every kind of study. Their cells run here, as kernels start slowly."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import hmwidgets as hm
from hmwidgets.report import show
from hmwidgets.report.template import Template, built_in

SQUARE = {"a": (0, 1), "b": (0, 1)}
SUM = {"total": {"value": 1.0, "sd": 0.03}}
BOTH = SUM | {"gap": {"lower": 0.1}}


def plane(a, b):
    return {"total": a + b, "gap": a - b, "product": a * b}


def soil(kind, layers, rate, depth):
    return {"total": rate * layers / depth + {"clay": 0, "<b>sand</b>": 0.4, "loam": 9}[kind]}


def noisy(a, b, seed):
    return {"total": a + b + np.random.default_rng(seed).normal(0, 0.02)}


def series(a, b):
    return {"y": a * np.linspace(0, 1, 1500) + b}


def fragile(a, b):
    return {"total": a + b if a < 0.7 else 1 / 0}


def least_squares(x, y):
    slope = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
    return lambda new: (new @ slope[:-1] + slope[-1], np.full(len(new), 0.01))


SOIL = {
    "kind": {"levels": "clay|<b>sand</b>|loam"},
    "layers": {"lower": 1, "upper": 5, "type": "integer"},
    "rate": {"lower": 0.01, "upper": 10, "scale": "log"},
    "depth": {"value": 2.0},
}
SERIES = {f"y[{k}]": {"value": 0.5 + k / 3000, "sd": 0.05} for k in range(1500)}
CONFLICT = {"total": {"value": 0.2, "sd": 0.01}, "gap": {"value": 0.8, "sd": 0.01}}
KINDS = {
    "one input": ({"a": (0, 2)}, SUM, lambda a: {"total": a**2}, {}, "still plausible is"),
    "empty": (SQUARE, CONFLICT, plane, {}, "Stop: nothing matches"),
    "no usable output": (SQUARE, SUM, lambda a, b: {"total": 1.0}, {}, "0 could be used"),
    "textbook": (SQUARE, BOTH, plane, {"rule": "second-max"}, "second-max 3"),
    "multivariate": (SQUARE, SUM, plane, {"rule": "multivariate"}, "distance from all targets"),
    "constrained": (SQUARE, BOTH, plane, {"constraints": "a <= 0.8"}, "a <= 0.8"),
    "categories": (SOIL, SUM, soil, {}, "<b>sand</b> ("),
    "stochastic": (SQUARE, SUM, noisy, {}, "still plausible is"),
    "many outputs": (SQUARE, SERIES, series, {}, "the first 200 of 1,500 rows"),
    "failing runs": (SQUARE, SUM, fragile, {"failures": "rule-out"}, "runs failed"),
    "own emulator": (SQUARE, SUM, plane, {"emulator": least_squares}, "your own emulator"),
}


@pytest.fixture
def render(monkeypatch):
    def run(name, study, **parameters):
        shown, names = [], {}
        monkeypatch.setattr(show, "display", lambda data, raw: shown.append(data["text/html"]))
        for cell in Template.read(name).notebook.cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names.update(study=str(study.path), **parameters)
        return BeautifulSoup("".join(shown), "html.parser")

    return run


def rows_under(page, caption):
    table = next(p for p in page.select("figure > p") if caption in p.text).parent.table
    return [[cell.text for cell in row] for row in table.select("tbody tr")]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_study_is_reported(kind, render, tmp_path):
    inputs, targets, simulator, options, expected = KINDS[kind]
    study = hm.Study.create(tmp_path, inputs, targets, simulator=simulator, seed=1, **options)
    study.run(1, 40)
    for name in ("wave", "study"):
        page = render(name, study)
        assert expected in page.text
        assert len(page.select("[data-root-id]")) >= 3
        assert "nan" not in [cell.text for cell in page.select("td")]
        assert len(str(page)) < 3e6
    assert ("not drawn" in page.text) == (kind == "own emulator")


def test_a_wave_opens_with_its_own_account(render, sir_study):
    page = render("wave", sir_study, wave=2)
    opening = page.text[: page.text.index("Rule")]
    assert page.h1.text == "study: wave 2"
    assert all(paragraph in opening for paragraph in repr(sir_study.waves[1]).splitlines())
    assert "runs so far: 120" in opening


def test_the_tables_agree_with_the_study(render, sir_study):
    page = render("wave", sir_study, wave=2)
    for name, digest in rows_under(page, "The files")[1:]:
        assert digest == hashlib.sha256((sir_study.path / name).read_bytes()).hexdigest()
    assert len(rows_under(page, "The files")) == 3
    assert rows_under(page, "The targets")[0][-3:] == ["580", "651", "yes"]
    sample = sir_study.sample(2000, wave=2)
    for name, _, *values in rows_under(page, "even sample"):
        expected, width = sample[name].quantile([0, 0.5, 1]), np.ptp(sample[name])
        assert np.array(values, float) == pytest.approx(expected, abs=0.06 * width)


def test_the_study_opens_with_what_all_waves_found(render, sir_study):
    opening = render("study", sir_study).select("div > div")[0].text
    assert str(sir_study.volume()) in opening
    assert "most about 'aSI'" in opening
    assert "little about 'aSR'" in opening


def test_a_table_keeps_its_labels_and_text(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data, raw: shown.append(data["text/html"]))
    columns = {"<i>": [1234567.0, np.nan], "n": [12000, 1], "ok": [True, False]}
    show.table(pd.DataFrame(columns, ["<b>", "&lt;"]), "<u>")
    page = BeautifulSoup(shown[0], "html.parser")
    assert rows_under(page, "<u>") == [["<b>", "1235000", "12,000", "yes"], ["&lt;", "", "1", "no"]]
    assert [cell.text for cell in page.select("th")] == ["", "<i>", "n", "ok"]


@pytest.mark.parametrize("name", built_in())
def test_a_template_takes_a_study_and_stores_no_output(name):
    assert "study" in Template.read(name).parameters
    assert '"output_type"' not in built_in()[name].read_text("utf-8")
