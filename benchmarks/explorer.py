"""Time the explorer in Chromium, from a key press on a slider to the repainted pairs plot.

python benchmarks/explorer.py STUDY WORK [--only served|lab]

STUDY is a finished study, such as the one that benchmarks/arabidopsis.py leaves. WORK gets a copy
whose last sample is enlarged until the cloud has 100,000 points. That takes minutes, once.
"""

import argparse
import runpy
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import hmwidgets as hm
from hmwidgets.match.sampler import draw
from hmwidgets.study.folder import Folder
from hmwidgets.study.tables.choosing import inputs_by_constraint
from hmwidgets.study.tables.words import headline
from hmwidgets.study.view import View, adjusted

POINTS, PANELS = 100_000, 10
TOOLS = runpy.run_path(str(Path(__file__).parents[1] / "tests/browser/conftest.py"))
# Each run of key presses starts from the study's own judgements.
MOVES = {
    "tighten the error": ("error", "ArrowLeft", 8),
    "loosen the error": ("error", "ArrowRight", 25),
    "add discrepancy": ("extra_discrepancy", "ArrowRight", 15),
    "raise the cutoff": ("cutoff", "ArrowRight", 15),
}
PAIRS = """() => window.Bokeh && [...Bokeh.index.all_views()].find(
    (view) => view.model.name == "pairs" && view.has_finished())"""
# A repaint counts once the browser has finished the frame that holds it.
WATCH = f"""() => {{
    const view = ({PAIRS})(), source = view.model.document.get_model_by_name("diagonal")
    let fresh = false
    window.paints = []
    document.addEventListener("keydown", (event) => window.pressed = event.timeStamp, true)
    source.properties.data.change.connect(() => fresh = true)
    view.repainted.connect(() => {{
        if (fresh) requestAnimationFrame(() => paints.push(performance.now() - pressed))
        fresh = false
    }})
}}"""


def enlarged(source, work):
    """Return a copy of the study whose saved points number POINTS."""
    folder = work / "study"
    if not folder.exists():
        study = hm.Study.open(shutil.copytree(source, work / "draft", dirs_exist_ok=True))
        last, cuts = study.waves[-1], [wave.cut for wave in study.waves]
        population = last.arrays.population
        shells = sum(len(shell.points) for wave in study.waves for shell in wave.arrays.shells)
        points = draw(population, cuts, POINTS - shells, np.random.default_rng(0), reuse=True)
        arrays = replace(last.arrays, population=replace(population, points=points))
        Folder(study.path).write_wave(last.record, *arrays.packed())
        study.path.rename(folder)
    return hm.Study.open(folder)


def settle(page, quiet=0.5):
    """Wait until nothing has been painted for a while."""
    count = -1
    while count != (count := page.evaluate("paints.length")):
        time.sleep(quiet)


def slide(page, where):
    page.evaluate(WATCH)
    every = []
    for name, (control, key, presses) in MOVES.items():
        page.locator(f".hmw-{control} .noUi-handle").focus()
        page.evaluate("paints.length = 0")
        for count in range(1, presses + 1):
            page.keyboard.press(key)
            page.wait_for_function(f"paints.length >= {count}", polling=150)
        every += (times := page.evaluate("paints"))
        print(f"{where}, {name}: median {statistics.median(times):.0f} ms, most {max(times):.0f}")
        page.get_by_role("button", name="Reset").first.click()
        settle(page)
    print(f"{where}, all {len(every)} moves: median {statistics.median(every):.0f} ms")

    page.locator(".hmw-error .noUi-handle").focus()
    page.evaluate("paints.length = 0")
    for _ in range(60):
        page.keyboard.press("ArrowRight")
        time.sleep(0.005)
    settle(page)
    times, said = page.evaluate("paints"), page.locator(".hmw-summary .headline").inner_text()
    print(f"{where}, 60 fast presses: {len(times)} redraws, the last {times[-1]:.0f} ms after")
    return said


def served(page, study, inputs, scratch):
    code = "import hmwidgets as hm; from hmwidgets.apps.serving import serve; "
    code += f"serve(hm.Study.open({str(study.path)!r}), 0, inputs={inputs!r})"
    start = time.perf_counter()
    with TOOLS["running"]([sys.executable, "-c", code], scratch / "log", r"(http://\S+) ") as found:
        print(f"served, from the command to the address: {time.perf_counter() - start:.1f} s")
        start = time.perf_counter()
        page.goto(found[1], wait_until="commit")
        page.wait_for_function(f"() => !!({PAIRS})()", polling=50)
        print(f"served, from the request to first paint: {time.perf_counter() - start:.1f} s")
        return slide(page, "served")


def in_lab(page, study, inputs, scratch):
    with TOOLS["jupyter_lab"](scratch) as lab:
        opening = f"import hmwidgets as hm; study = hm.Study.open({str(study.path)!r}); hm.explore"
        lab.open(page, f"{opening};", f"hm.explore(study, inputs={inputs!r})")
        start = time.perf_counter()
        lab.run(page, 0)
        print(f"lab, imports and opening the study: {time.perf_counter() - start:.1f} s")
        start = time.perf_counter()
        lab.run(page, 1)
        page.wait_for_function(f"() => !!({PAIRS})()", polling=50)
        print(f"lab, from hm.explore to first paint: {time.perf_counter() - start:.1f} s")
        time.sleep(3)
        return slide(page, "lab")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=["served", "lab"])
    args = parser.parse_args()
    study = enlarged(args.study, args.work.resolve())
    view = View.of(study)
    inputs = inputs_by_constraint(view)[:PANELS]
    print(f"{len(view.cloud.points):,} points, {len(view.counted)} outputs, {view.number} waves")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, measure in {"served": served, "lab": in_lab}.items():
            if args.only in (None, name):
                with TOOLS["watched_page"](browser) as page, tempfile.TemporaryDirectory() as path:
                    said = measure(page, study, inputs, Path(path))
                    assert not page.problems, page.problems
                last = view.under(adjusted(view.targets, error=1.6))
                assert said == headline(last), "The fast drag did not end on its last value."


if __name__ == "__main__":
    main()
