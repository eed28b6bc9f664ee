import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest
import yaml
from packaging.requirements import Requirement

import hmwidgets as hm
from hmwidgets.models import sir
from hmwidgets.report import binder, lab

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CORE = {"jupyterlab", "ipywidgets", "bokeh", "panel", "numpy", "scipy", "pandas", "papermill"}


def by_name(requirements):
    return {(need := Requirement(text)).name: need.specifier for text in requirements}


def python_of(post_build):
    return re.search(r"python=(\S+)", post_build.read_text())[1]


def test_conda_and_binder_are_in_step_with_the_project():
    allowed = Requirement("python" + PROJECT["requires-python"])
    conda = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert conda == [str(allowed), "pip", {"pip": ["-e ."]}]
    assert by_name(PROJECT["dependencies"]).keys() >= CORE
    assert python_of(ROOT / "binder/postBuild") in allowed.specifier
    assert "--editable ." in (ROOT / "binder/postBuild").read_text()


def test_lab_writes_its_notebook_once(sir_copy):
    path = lab.first_notebook(sir_copy.path)
    assert "hm.explore(study)" in "".join(cell.source for cell in nbformat.read(path, 4).cells)
    path.write_text("edited")
    assert lab.first_notebook(sir_copy.path).read_text() == "edited"


def test_lab_opens_a_folder_of_notebooks_but_no_other(tmp_path):
    assert lab.first_notebook(ROOT / "notebooks").name == "1-first-history-match.ipynb"
    with pytest.raises(hm.InputError, match="not a study"):
        lab.first_notebook(tmp_path)
    assert not os.listdir(tmp_path)


def test_an_export_holds_the_study_and_a_package_that_reads_it(sir_copy):
    for private in ("logs/wave-01/log.txt", "model.py", "runs/notes.txt"):
        (sir_copy.path / private).parent.mkdir(exist_ok=True, parents=True)
        (sir_copy.path / private).write_text("private")
    folder = binder.export(sir_copy)
    assert folder == sir_copy.path.with_name("study-binder")
    assert sorted(os.listdir(folder / "study")) == ["explore.ipynb", "runs", "study.toml", "waves"]
    assert not (folder / "study/runs/notes.txt").exists()
    assert all(os.access(folder / "binder" / name, os.X_OK) for name in ("postBuild", "start"))
    for name in ("binder/environment.yml", "binder/start"):
        assert (folder / name).read_text() == (ROOT / name).read_text()
    assert python_of(folder / "binder/postBuild") == python_of(ROOT / "binder/postBuild")

    package = (
        folder / re.search(r"pip install .* (\S+)", (folder / "binder/postBuild").read_text())[1]
    )
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    assert project["scripts"] == PROJECT["scripts"]
    assert by_name(project["dependencies"]).keys() >= CORE
    script = (
        "import hmwidgets as hm; from hmwidgets.report.template import Template;"
        "print(Template.read('wave').path, hm.Study.open('../../study').volume().value, sep='\\n')"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=package, text=True)
    assert said.splitlines() == [
        str(package / "hmwidgets/report/templates/wave.ipynb"),
        str(sir_copy.volume().value),
    ]


def test_an_export_is_brought_up_to_date_unless_that_would_lose_runs(sir_copy, tmp_path):
    folder = binder.export(sir_copy, tmp_path / "public")
    (folder / "README.md").write_text("edited")
    sir_copy.undo()
    binder.export(sir_copy, folder)
    published = hm.Study.open(folder / "study")
    assert len(published.waves) == 2
    assert (folder / "README.md").read_text() == "edited"

    design = published.propose(5)
    published.hold(design.join(sir.simulate(design)))
    with pytest.raises(hm.InputError, match="holds runs that"):
        binder.export(sir_copy, folder)


def test_an_export_replaces_nothing_else(sir_copy, tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/thesis.tex").write_text("mine")
    causes = {
        "full": "not empty",
        "full/thesis.tex": "not empty",
        "study/x": "overlaps",
        ".": "overl",
    }
    for name, cause in causes.items():
        with pytest.raises(hm.InputError, match=cause):
            binder.export(sir_copy, tmp_path / name)
    with pytest.raises(hm.InputError, match="no wave yet"):
        binder.export(hm.Study.create(tmp_path / "new", sir.INPUTS, sir.TARGETS))
    assert sorted(os.listdir(tmp_path)) == ["full", "new", "study"]


def test_preparing_adds_the_app_and_keeps_other_settings(sir_copy, tmp_path):
    settings = tmp_path / "jupyter_server_config.json"
    settings.write_text(json.dumps({"ServerApp": {"port": 1234}}))
    binder.prepare(sir_copy, tmp_path)
    written = json.loads(settings.read_text())
    assert written["ServerApp"] == {"port": 1234}
    command = written["ServerProxy"]["servers"]["app"]["command"]
    filled = " ".join(word.format(port=5, base_url="/user/x/") for word in command)
    assert f"serve {sir_copy.path} --port 5 --prefix /user/x/app" in filled
