"""Open JupyterLab on a notebook that explores a study."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
lazy from jupyterlab.labapp import LabApp

from hmwidgets.report.template import KERNEL
from hmwidgets.study.folder import Folder, write_whole

STARTER = "explore.ipynb"
_INTRODUCTION = """\
# Explore this study

Choose **Run > Run All Cells**, then move the sliders. Exploring changes nothing on disk.

This notebook is yours to edit: it is never written again."""
_OPENING = """\
import hmwidgets as hm

study = hm.Study.open(".")
study"""
_EXPLORING = "hm.explore(study) if study.waves else study.inputs"
_GOING_ON = """\
## Going on

| To | Run |
|---|---|
| draw plausible inputs | `study.sample(1000)` |
| choose the next runs | `study.propose(100).to_csv("design.csv", index=False)` |
| make a wave of their results | `study.add_wave("results.csv")` |
| run the study's own simulator for a wave | `study.run(waves=1, runs=100)` |
| write the reports | `study.report()` |"""


def starter(study: Path) -> Path:
    """Return the study's own notebook, writing it if it has none."""
    if not (path := study / STARTER).exists():
        cells = [
            new_markdown_cell(_INTRODUCTION),
            new_code_cell(_OPENING),
            new_code_cell(_EXPLORING),
            new_markdown_cell(_GOING_ON),
        ]
        notebook = new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
        write_whole(path, nbformat.writes(notebook))
    return path


def first_notebook(place: Path) -> Path:
    """Return the notebook to open for a study, or for a folder of notebooks."""
    folder = Folder(place)
    notebooks = sorted(folder.path.glob("*.ipynb"))
    if notebooks and not folder.definition_path.exists():
        return notebooks[0]
    folder.read_definition()
    return starter(folder.path)


def open_lab(place: Path, options: Sequence[str] = ()) -> None:
    """Run JupyterLab until it is stopped. ``options`` are its own, such as "--no-browser"."""
    notebook = first_notebook(place)
    # A kernel that the user once registered as python3 may belong to another environment.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    landing = f"--LabApp.default_url=/lab/tree/{quote(notebook.name)}"
    LabApp.launch_instance([f"--ServerApp.root_dir={notebook.parent}", landing, *options])
