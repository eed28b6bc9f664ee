"""Every notebook of the tour runs, draws a picture, and is stored without outputs."""

import shutil
from pathlib import Path

import nbformat
import pytest

from hmwidgets.report.running import run_template
from hmwidgets.report.template import Template

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALLER = {"3-arabidopsis": {"waves": 1, "runs": 20}}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_stores_no_output(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


@each_notebook
def test_it_runs_and_draws(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    smaller = SMALLER.get(path.stem, {})
    assert smaller.keys() <= set(Template.read(path).parameters)
    run_template(shutil.copy(path, tmp_path), "executed", **smaller)
    cells = nbformat.read("executed.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any('"Figure"' in str(output.get("data")) for output in outputs)
