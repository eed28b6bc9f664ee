import json
import os
import re
import signal
import subprocess
import sys
import time

import nbformat
import psutil
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import hmwidgets as hm
from hmwidgets.cli import main
from hmwidgets.models import sir
from hmwidgets.report.running import run_template
from hmwidgets.report.template import built_in


def template(path, *cells, parameters="study = ''\nwave = 0"):
    first = new_code_cell(parameters, metadata={"tags": ["parameters"]})
    rest = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=[first, *rest]), path)
    return path


def hmw(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def page_of(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def own_files(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "reports" not in p.parts)
    return {path: path.read_bytes() for path in files}


def words_and_numbers(path):
    """Return all that a report shows, with its plots' data but not their random identifiers."""
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} == {"display_data"}
    html = "".join(output.data["text/html"] for output in outputs)
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "", html)


def test_a_report_runs_none_of_the_study_and_plain_papermill_repeats_it(sir_copy, monkeypatch):
    monkeypatch.chdir(sir_copy.path)
    definition = sir_copy.path / "study.toml"
    definition.write_text(definition.read_text().replace("hmwidgets.models.sir", "model"))
    for name in ("model", "bokeh", "ipykernel_launcher"):
        (sir_copy.path / f"{name}.py").write_text("raise SystemError('the study ran code')")
    before = own_files(sir_copy.path)
    result = hmw("report", ".", "--wave", 2)
    assert result.output == f"{sir_copy.path / 'reports/wave-02.html'}\n"
    assert sorted(os.listdir("reports")) == ["wave-02.html", "wave-02.ipynb"]
    assert own_files(sir_copy.path) == before

    page = page_of(sir_copy.path / "reports/wave-02.html")
    assert page.title.text == "study: wave 2"
    assert str(sir_copy.volume(wave=2)) in page.main.text
    assert "import hmwidgets" not in page.main.text
    assert str(sir_copy.path) not in str(page)

    monkeypatch.chdir(sir_copy.path.parent)
    papermill = [sys.executable, "-m", "papermill", built_in()["wave"], "again.ipynb"]
    subprocess.run([*papermill, "-p", "study", "study", "-p", "wave", "2"], check=True, timeout=300)
    assert words_and_numbers("again.ipynb") == words_and_numbers("study/reports/wave-02.ipynb")


def test_waves_run_at_once_in_this_python(sir_copy, tmp_path, monkeypatch):
    foreign = tmp_path / "jupyter/kernels/python3/kernel.json"
    foreign.parent.mkdir(parents=True)
    foreign.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "Another"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("HMW_THREADS", "3")
    meeting = f"""\
import pathlib, sys, time
pathlib.Path(study, f"started-{{wave}}").touch()
for _ in range(1200):
    if (together := len(list(pathlib.Path(study).glob("started-*")))) == 3:
        break
    time.sleep(0.1)
print(wave, together, sys.prefix == {sys.prefix!r})"""
    paths = sir_copy.report(template=template(tmp_path / "mine.ipynb", meeting))
    assert [path.name for path in paths] == ["wave-01.html", "wave-02.html", "wave-03.html"]
    assert [page_of(path).pre.text for path in paths] == [f"{k} 3 True\n" for k in (1, 2, 3)]


def test_a_failure_names_its_cell_and_keeps_the_earlier_report(sir_copy, tmp_path):
    reports = sir_copy.path / "reports"
    reports.mkdir()
    for name in ("wave-02.html", "wave-02.ipynb", "wave-03.html", "wave-01.failed.ipynb"):
        (reports / name).write_text("earlier")
    cells = (new_markdown_cell("Words"), "1 / (wave - 2)", "import os\nwave == 3 and os._exit(1)")
    mine = template(tmp_path / "mine.ipynb", *cells)
    result = hmw("report", sir_copy.path, "--template", mine)
    assert result.exit_code == 2
    assert (
        f"wave-02 failed in cell 3 of {mine} (1 / (wave - 2)): ZeroDivisionError" in result.output
    )
    assert "failed too: wave-03" in result.output
    for name in ("wave-02.html", "wave-02.ipynb", "wave-03.html"):
        assert (reports / name).read_text() == "earlier"
    assert "Words" in page_of(reports / "wave-01.html").text
    failed = sorted(path.name for path in reports.glob("*.failed.ipynb"))
    assert failed == ["wave-02.failed.ipynb", "wave-03.failed.ipynb"]
    with pytest.raises(hm.InputError, match=r"cell 4 .* Python stopped"):
        sir_copy.report(3, template=mine)


def test_a_page_shows_results_and_mathematics_but_no_code_warning_or_widget(tmp_path):
    name = '{wave} "q" \\ \n é <b>'
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")
    cells = (
        new_markdown_cell("# A <i>title</i>\nSee $x^2$ and ![a dot](dot.png)"),
        "import ipywidgets, warnings\nwarnings.warn('noise')\nipywidgets.IntSlider()",
        "print(name)",
        "from IPython.display import Math\nMath(r'\\frac{a}{b}')",
    )
    mine = template(tmp_path / "{mine}.ipynb", *cells, parameters="name = ''")
    path = run_template(mine, tmp_path / "{out}" / "v1.2", name=name)
    page = page_of(path)
    assert path.name == "v1.2.html"
    assert page.title.text == "A title"
    assert [block.text for block in page.select("pre")] == [name + "\n"]
    assert page.msup
    assert page.mfrac
    assert page.img["src"].startswith("data:image/png;base64,")
    assert not re.search("slider|noise|widget", str(page), re.IGNORECASE)


def test_a_template_without_a_wave_runs_once_under_its_own_name(sir_copy, tmp_path):
    mine = template(tmp_path / "funders.ipynb", "print(study)", parameters="study = '.'")
    assert sir_copy.report(template=mine) == [sir_copy.path / "reports/funders.html"]
    with pytest.raises(hm.InputError, match="no parameter 'wave'"):
        sir_copy.report(1, template=mine)
    with pytest.raises(hm.InputError, match="replace its own template"):
        sir_copy.report(template=sir_copy.path / "reports/funders.ipynb")


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_an_interruption_ends_the_kernel(sir_copy, tmp_path):
    started = tmp_path / "pid"
    cell = f"import os, time\nprint(os.getpid(), file=open({str(started)!r}, 'w'))\ntime.sleep(600)"
    words = ["report", sir_copy.path, "--wave", "1", "--template", template(tmp_path / "t", cell)]
    with subprocess.Popen([sys.executable, "-m", "hmwidgets.cli", *words]) as process:
        while process.poll() is None and not (started.exists() and started.read_text()):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
    assert not psutil.pid_exists(int(started.read_text()))
    assert not (sir_copy.path / "reports").exists()


@pytest.mark.parametrize("content", [None, b"", b"[1]", b"{}", b'{"nbformat": 4}', b"\xff\xfe"])
def test_a_bad_template_is_refused(sir_copy, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.ipynb").write_bytes(content)
    with pytest.raises(hm.InputError, match=r"bad\.ipynb"):
        sir_copy.report(template=tmp_path / "bad.ipynb")


def test_a_wave_that_does_not_exist_is_refused(sir_study, tmp_path):
    with pytest.raises(hm.InputError, match="from 1 to 3"):
        sir_study.report(4)
    with pytest.raises(hm.InputError, match="no wave yet"):
        hm.Study.create(tmp_path, sir.INPUTS, sir.TARGETS).report()


def test_a_template_can_be_copied_but_not_over_a_file(tmp_path):
    assert hmw("template", "wave", tmp_path / "mine.ipynb").exit_code == 0
    assert (tmp_path / "mine.ipynb").read_bytes() == built_in()["wave"].read_bytes()
    assert "already exists" in hmw("template", "study", tmp_path / "mine.ipynb").output
    assert "must be one of" in hmw("template", "waves", tmp_path / "other.ipynb").output
