"""Make gallery.md and its pictures from a finished study.

python docs/gallery.py STUDY
"""

import io
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from bokeh.embed import file_html
from bokeh.resources import INLINE
from PIL import Image
from playwright.sync_api import sync_playwright

import hmwidgets as hm
from hmwidgets.plots.catalogue import PLOTS, plot
from hmwidgets.study.tables.choosing import outputs_by_blame
from hmwidgets.study.view import View

DOCS = Path(__file__).parent
TOOLS = runpy.run_path(str(DOCS.parent / "tests/browser/conftest.py"))
IDLE = "window.Bokeh?.documents[0]?.is_idle"
INTRODUCTION = """# Gallery

Every plot, drawn from a history match of the Arabidopsis model (31 inputs, 32 outputs). Under each
title is its call; [the explorer's page](explorer.md) explains `plot` and `view`. Figure numbers are
those of Jackson (2018). `python docs/gallery.py STUDY` makes this page from a study such as the one
that `benchmarks/arabidopsis.py --keep STUDY` leaves.

![The explorer in a browser](pictures/explorer.png)
"""
FIGURES = {
    "pairs": "4.11",
    "variance": "4.17, 4.18",
    "ranges": "4.19",
    "pair resolution": "4.20",
    "correlation": "4.21",
    "informs": "4.22",
    "runs": "4.3, 4.5, 4.6",
    "passing": "4.7",
    "output pairs": "4.9",
    "split": "4.23",
    "held out": "4.4",
    "emulator variance": "4.8",
}


def entries(view):
    """Yield each picture's title, caption, thesis figure, plot and options."""
    output = outputs_by_blame(view)[0]
    condition = f"{output} > {view.values([output])[output].median():.3g}"
    for name, entry in PLOTS.items():
        options = {"condition": condition} if name == "split" else {}
        yield entry.title, entry.caption, FIGURES.get(name), name, options
        if name == "pairs":
            yield from layers(condition)


def layers(condition):
    yield (
        "Minimum implausibility and runs",
        "Blue cells hold a point within the cutoff. Runs are layered by the datasets they match.",
        "4.10, 4.12",
        "pairs",
        {"below": "minimum implausibility", "above": "runs by dataset"},
    )
    yield (
        "Credible implausibility",
        "The least and the most that the implausibility could be, if the simulator lies within 3 "
        "sds of its emulator. When the two halves look alike, more waves would change little.",
        "4.14, 4.15",
        "pairs",
        {"below": "lowest credible", "above": "highest credible"},
    )
    yield (
        "Inputs split by a condition",
        "Orange is the part of the region that meets the condition.",
        "4.24",
        "pairs",
        {"above": "split", "condition": condition},
    )


def save(shot, name):
    """Keep a screenshot in 256 colours, which makes it several times smaller."""
    image = Image.open(io.BytesIO(shot)).convert("RGB")
    image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(DOCS / "pictures" / f"{name}.png", optimize=True)


def picture_of_explorer(page, study):
    with tempfile.TemporaryDirectory() as path, TOOLS["serving"](study.path, f"{path}/log") as url:
        page.goto(url)
        page.wait_for_function(IDLE)
        page.wait_for_timeout(2000)
        save(page.screenshot(), "explorer")


def main(folder):
    view, sections = View.of(hm.Study.open(folder)), [INTRODUCTION]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with TOOLS["watched_page"](browser) as page:
            picture_of_explorer(page, view.survey.study)
        page = browser.new_page()
        for title, caption, figures, name, options in entries(view):
            tall = name in ("pairs", "output pairs", "pair resolution", "correlation", "informs")
            size = {"width": 860, "height": 660 if tall or name == "resolution" else 440}
            page.set_content(file_html(plot(view, name, **options, **size), INLINE))
            page.wait_for_function(IDLE)
            file = title.lower().replace(" ", "-")
            save(page.locator(".bk-Figure").screenshot(), file)
            call = "".join(f', {key}="{value}"' for key, value in options.items())
            source = f" (Figure {figures})" if figures else ""
            sections.append(
                f'## {title}\n\n`plot(view, "{name}"{call})`{source}\n\n{caption}\n\n'
                f"![{title}](pictures/{file}.png)\n"
            )
    (DOCS / "gallery.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main(sys.argv[1])
