"""The reports in Chromium, opened from disk with the network off."""

import io

import numpy as np
import pytest
from PIL import Image

import hmwidgets as hm

SCRIPT = "</script><img src=x onerror=alert(1)>"
PICTURE = "![a](x.png) $$x$$ {{7*7}}"
DRAWN = """() => Bokeh.documents.length == document.querySelectorAll("[data-root-id]").length
    && Bokeh.documents.every((document) => document.is_idle)"""
PLOT = "[data-root-id] > *"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    inputs = {SCRIPT: {"lower": 0, "upper": 1, "note": SCRIPT}, "$a$": {"lower": 1, "upper": 9}}
    targets = {
        PICTURE: {"value": 5, "sd": 0.1, "dataset": SCRIPT},
        "<b>y</b>": {"upper": 3, "source": PICTURE},
    }

    def simulator(x):
        return {PICTURE: x[SCRIPT] + x["$a$"], "<b>y</b>": x[SCRIPT] * x["$a$"]}

    folder = tmp_path_factory.mktemp("reports") / "a {b} & c"
    study = hm.Study.create(folder, inputs, targets, simulator=simulator, seed=1)
    study.run(1, 20)
    return {path.stem: path for path in study.report()}


def visit(page, path):
    page.context.set_offline(True)
    page.goto(path.as_uri())
    page.wait_for_function(DRAWN)


@pytest.mark.parametrize("name, plots", [("wave-01", 7), ("study", 10)])
def test_every_plot_is_drawn_and_names_stay_text(page, reports, name, plots):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(page, reports[name])
    assert page.locator(PLOT).count() == plots
    for plot in page.locator(PLOT).all():
        pixels = np.array(Image.open(io.BytesIO(plot.screenshot())).convert("RGB"))
        assert (np.ptp(pixels, axis=2) > 60).sum() > 50  # marks are in colour, and axes in grey
    assert [url for url in requests if not url.startswith("data:")] == [reports[name].as_uri()]
    assert page.title().startswith("a {b} & c: ")
    cells = page.locator("td").all_inner_texts()
    assert {SCRIPT, PICTURE, "$a$", "<b>y</b>"} <= set(cells)
    assert page.locator("main img, td b").count() == 0


@pytest.mark.slow
def test_a_plot_can_be_zoomed(page, reports):
    visit(page, reports["wave-01"])
    span = "() => (({start, end}) => end - start)(Bokeh.documents[0].roots()[0].y_range)"
    before, plot = page.evaluate(span), page.locator(PLOT).first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 200, steps=4)
    page.mouse.up()
    page.wait_for_function(f"() => ({span})() < {before / 2}")


@pytest.mark.slow
def test_the_printed_page_fits_the_paper(page, reports):
    visit(page, reports["study"])
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
    page.emulate_media(media="print")
    page.wait_for_function("() => document.documentElement.scrollWidth <= 688")
    assert page.pdf(format="A4").count(b"/Subtype /Image") >= 10
