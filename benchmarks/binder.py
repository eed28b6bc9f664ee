"""Binder's steps, one by one: the time and the peak memory of each.

python benchmarks/binder.py REPOSITORY ENVIRONMENT [--notebook PATH] [--pictures FOLDER]

REPOSITORY is a spare clone of this project, or a folder from `hmw binder`; postBuild writes in it.
ENVIRONMENT stands for Binder's own: a folder, which micromamba builds from binder/environment.yml
unless it exists.
Memory is the proportional set size of a step's processes together, without the browser.
"""

import argparse
import os
import runpy
import secrets
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import expect, sync_playwright

TESTS = runpy.run_path(str(Path(__file__).parents[1] / "tests/browser/test_lab_and_binder.py"))
SLIDER, HOST = TESTS["SLIDER"], TESTS["PUBLIC"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("repository", type=lambda text: Path(text).resolve())
parser.add_argument("environment", type=lambda text: Path(text).resolve())
parser.add_argument("--notebook", default="sir-demo/explore.ipynb")
parser.add_argument("--pictures", type=Path, help="save screenshots here")
parser.add_argument("--built", action="store_true", help="postBuild has been run already")
args = parser.parse_args()
programs = args.environment / "bin"
variables = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


@contextmanager
def step(name):
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(0.5):
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                own = [p for p in family if Path(p.exe()).is_relative_to(args.repository)]
                sizes.append(sum(p.memory_full_info().pss for p in own))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield
    done.set()
    print(f"{name}: {time.perf_counter() - start:.1f} s, {max(sizes) / 1e6:.0f} MB", flush=True)


def explore(page, name):
    with step(f"{name}: first slider move"):
        TESTS["loosen"](page)
        page.wait_for_timeout(1000)
    if args.pictures:
        page.screenshot(path=args.pictures / f"binder-{name}.png")


def visit(browser, url, token):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(120_000)
    with step("app: sliders shown"):
        page.goto(f"{url}app/?token={token}")
        expect(page.locator(SLIDER)).to_be_visible()
    explore(page, "app")
    with step("notebook, beside the app: sliders shown"):
        page.goto(f"{url}lab/tree/{args.notebook}")
        page.wait_for_function(TESTS["IDLE"])
        page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(SLIDER)).to_be_visible()
    explore(page, "notebook")


if not args.environment.exists():
    with step("environment"):
        create = ["micromamba", "create", "-yq", "-p", args.environment]
        subprocess.run([*create, "-f", "binder/environment.yml"], cwd=args.repository, check=True)
if not args.built:
    with step("postBuild"):
        subprocess.run(["binder/postBuild"], cwd=args.repository, env=variables, check=True)

with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
    token = secrets.token_hex(16)
    server = [
        args.repository / "binder/start",
        "jupyter-lab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    server += ["--ServerApp.base_url=/user/a-visitor/", "--expose-app-in-browser"]
    server += [f"--ServerApp.local_hostnames={HOST}", *TESTS["OFFLINE"]]
    options = {"cwd": args.repository, "env": variables | {"JUPYTER_TOKEN": token, "HOME": home}}
    with TESTS["running"](
        server, Path(home, "log"), r"0\.1:([1-9]\d*/\S*?)lab", **options
    ) as found:
        expect.set_options(timeout=120_000)
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        visit(chromium, f"http://{HOST}:{found[1]}", token)
