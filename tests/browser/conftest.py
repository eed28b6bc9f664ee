"""Chromium, JupyterLab and ``hmw serve``, all on the loopback address and with no network."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 90
"""Seconds. Far more than anything needs on idle cores."""
_LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
}


@contextmanager
def running(command, log, ready, **options):
    """Start a server, yield the match of ``ready`` in its output, and end it and its children."""
    with Path(log).open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(ready, Path(log).read_text())):
            assert process.poll() is None and time.monotonic() < deadline, Path(log).read_text()
            time.sleep(0.05)
        yield found
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            member.kill()
        psutil.wait_procs(family, timeout=5)


@contextmanager
def serving(folder, log, *options):
    """Run ``hmw serve`` on a free port, and yield its URL."""
    command = [sys.executable, "-c", "from hmwidgets.cli import main; main()", "serve"]
    with running([*command, str(folder), "--port", "0", *options], log, r"(http://\S+) ") as found:
        yield found[1]


@contextmanager
def watched_page(browser):
    """Yield a page of 1366 x 768. ``page.problems`` lists console errors and outside requests."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    page = context.new_page()
    page.set_default_timeout(PATIENCE * 1000)
    problems = page.problems = []

    def outside(url):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and parts.hostname not in (
            "127.0.0.1",
            "localhost",
        )

    def refuse(route):
        problems.append(f"outside request: {route.request.url}")
        route.abort()

    def logged(message):
        if message.type == "error":
            problems.append(f"{message.text} ({message.location['url']})")

    context.route(outside, refuse)
    page.on("console", logged)
    page.on("pageerror", lambda error: problems.append(f"{error}"))
    page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.type}"), dialog.dismiss()))
    try:
        yield page
    finally:
        context.close()


class Lab:
    """A running JupyterLab whose root is ``folder``."""

    def __init__(self, url, token, folder):
        self.url, self.token, self.folder = url, token, folder

    def open(self, page, *cells):
        """Open a new notebook of these code cells, and wait for its kernel."""
        name = f"notebook-{secrets.token_hex(4)}"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(cell) for cell in cells],
            metadata={"kernelspec": kernel},
        )
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        page.wait_for_function(
            """() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel
                ?.status == 'idle'"""
        )

    def run(self, page, cell):
        """Run one cell by its position, and return the text that it printed."""
        outputs = page.evaluate(
            """async (index) => {
                const notebook = jupyterapp.shell.currentWidget.content
                notebook.activeCellIndex = index
                await jupyterapp.commands.execute("notebook:run-cell")
                const outputs = notebook.widgets[index].model.outputs.toJSON()
                return outputs.filter((o) => ["error", "stream"].includes(o.output_type))
            }""",
            cell,
        )
        errors = ["\n".join(o["traceback"]) for o in outputs if o["output_type"] == "error"]
        assert not errors, errors[0]
        return "".join("".join(output["text"]) for output in outputs)


@contextmanager
def jupyter_lab(folder):
    """Run JupyterLab with settings of its own, and yield a ``Lab``."""
    home, token = folder / ".jupyter", secrets.token_hex(16)
    for plugin, settings in _LAB_SETTINGS.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(places, str(home)) | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0"]
    command += ["--ip=127.0.0.1", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    ready = r"(http://127\.0\.0\.1:[1-9]\d*/)lab"
    with running(command, home / "log", ready, cwd=folder, env=environment) as found:
        yield Lab(found[1], token, folder)


@pytest.fixture(scope="module")
def browser():
    """Chromium. It lasts one module, since Playwright's event loop would upset other tests."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A page that fails its test on a console error, a dialog or a request to another host."""
    with watched_page(browser) as page:
        yield page
        assert page.problems == []


@pytest.fixture
def serve(tmp_path):
    """``serve(folder, *options)`` starts ``hmw serve`` and returns its URL."""
    logs = []

    def start(folder, *options):
        logs.append(tmp_path / f"serve-{len(logs)}.log")
        return stack.enter_context(serving(folder, logs[-1], *options))

    with ExitStack() as stack:
        yield start
    for log in logs:
        assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """JupyterLab: ``lab.open(page, *cells)``, then ``lab.run(page, 0)``."""
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
