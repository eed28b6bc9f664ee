"""What a collaborator lands on, from ``hmw lab`` and behind Binder's URL prefix."""

import os
import runpy
import secrets
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import hmwidgets as hm
from hmwidgets.report import binder

running = runpy.run_path(str(Path(__file__).with_name("conftest.py")))["running"]
OFFLINE = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
PUBLIC = "binder.localhost"  # as on Binder, a name that the app has never been told
SLIDER = ".hmw-cutoff .noUi-handle"
IDLE = """() =>
    window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"""


@contextmanager
def hmw_lab(folder, home, *options):
    """Yield the server's address and its token. Jupyter's settings are in ``home``."""
    token, places = secrets.token_hex(16), ("CONFIG", "DATA", "RUNTIME")
    environment = os.environ | {f"JUPYTER_{place}_DIR": str(home) for place in places}
    command = [sys.executable, "-m", "hmwidgets.cli", "lab", folder, "--no-browser", "--allow-root"]
    command += ["--port=0", "--expose-app-in-browser", *OFFLINE, *options]
    ready = r"(http://127\.0\.0\.1:[1-9]\d*/\S*?)lab"
    with running(command, home / "log", ready, env=environment | {"JUPYTER_TOKEN": token}) as found:
        yield found[1], token


def loosen(page):
    """Move a slider, and wait for the region to grow."""
    headline = page.locator(".hmw-summary .headline").first
    expect(headline).to_contain_text("of the input box is plausible")
    page.locator(SLIDER).press("ArrowRight")
    expect(headline).to_contain_text("the study's region")


@pytest.mark.slow
def test_hmw_lab_lands_on_a_notebook_with_live_sliders(page, sir_copy, tmp_path):
    with hmw_lab(sir_copy.path, tmp_path, "--ServerApp.base_url=/user/x/") as (url, token):
        page.goto(f"{url}?token={token}")
        page.wait_for_function(IDLE)
        page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells')")
        loosen(page)
        expect(page.get_by_text("Panel could not load")).to_have_count(0)
        page.close()  # before its server goes


@pytest.mark.slow
def test_the_app_runs_behind_a_prefix_and_a_login(browser, sir_study, tmp_path):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    published = hm.Study.open(binder.export(sir_study, tmp_path / "public") / "study")
    binder.prepare(published, tmp_path)
    options = "--ServerApp.base_url=/user/a-visitor/", f"--ServerApp.local_hostnames={PUBLIC}"
    with hmw_lab(published.path, tmp_path, *options) as (url, token):
        assert url.endswith("/user/a-visitor/")
        assert "/login" in page.request.get(f"{url}app/").url
        page.goto(f"{url.replace('127.0.0.1', PUBLIC)}app/?token={token}")
        loosen(page)
