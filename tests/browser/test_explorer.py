"""Drive the explorer as a user would, and compare what is plotted with a direct computation."""

import shutil
import time
from contextlib import suppress

import explorer_oracle as oracle
import numpy as np
import pandas as pd
import psutil
import pytest
from explorer_oracle import CO2, IMAGE, LAMBDA, TEX, A, X
from numpy.testing import assert_allclose
from playwright.sync_api import expect

import hmwidgets as hm
from hmwidgets.apps.pages import TABS
from hmwidgets.match.volume import share
from hmwidgets.plots.catalogue import PLOTS
from hmwidgets.plots.mosaic import FILL
from hmwidgets.widgets import State
from hmwidgets.widgets.specs import SECTIONS, specs

NAMES = [CO2, IMAGE, TEX]
PLOTS_SHOWN = """[...Bokeh.index.all_views()].filter(
    (view) => view.model.type == "Figure" && view.el.isConnected && view.has_finished())"""
SOURCE = f"""(name) => {{
    const models = {PLOTS_SHOWN}.flatMap((view) => [...view.model.references()])
    const plain = (v) => typeof v == "object" ? Array.from(v, plain) : v
    const data = models.find((model) => model.name == name)?.data
    return data && Object.fromEntries(Object.entries(data).map(([key, v]) => [key, plain(v)]))
}}"""
CANVAS_TEXT = """
window.written = new Set()
const fillText = CanvasRenderingContext2D.prototype.fillText
CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
    written.add(text)
    return fillText.call(this, text, ...rest)
}"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return oracle.awkward_study(tmp_path_factory.mktemp("awkward") / "study")


def eventually(check):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(AssertionError):
            return check()
        time.sleep(0.1)
    return check()


class Screen:
    """An open explorer. ``state`` is what it should show, kept here in step with each action."""

    def __init__(self, page, study, in_lab=False):
        self.page, self.in_lab, self.state = page, in_lab, State(study)
        self.summary = page.locator(".hmw-summary")
        self.summary.locator(".headline").wait_for()

    def control(self, name):
        for title, names in SECTIONS.items():
            if self.in_lab and name in names:
                self.page.locator(".lm-TabBar-tab", has_text=title).click()
        return self.page.locator(f".hmw-{name}").first

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True).first

    def press(self, name, steps, **expected):
        self.control(name).locator(".noUi-handle").focus()
        for _ in range(abs(steps)):
            self.page.keyboard.press("ArrowRight" if steps > 0 else "ArrowLeft")
        self.state.set(**expected)
        readout = self.control(name).locator(".bk-slider-value, .widget-readout")
        wanted = specs(self.state)[name].value * (100 if name == "budget" else 1)
        eventually(lambda: assert_allclose(float(readout.inner_text().strip("%")), wanted))

    def choose(self, name, value):
        labels = [str(item) for item in (value if isinstance(value, list) else [value])]
        select = self.control(name).locator("select")
        select.wait_for()
        shown = [text.replace("\xa0", " ") for text in select.locator("option").all_inner_texts()]
        select.select_option(index=[shown.index(label) for label in labels])
        self.state.set(
            **{name: [s for s in shown if s in labels] if type(value) is list else value}
        )

    def type(self, text):
        box = self.control("condition").locator("input")
        box.fill(text)
        box.press("Enter")

    def source(self, name):
        data = self.page.evaluate(SOURCE, name)
        assert data, f"{name} is not on screen"
        return data

    def on_pairs(self, x, y):
        """Return the place on the page of a point of the pairs plot."""
        return self.page.evaluate(
            f"""([x, y]) => {{
                const view = {PLOTS_SHOWN}.find((view) => view.model.name == "pairs")
                view.el.scrollIntoView({{block: "nearest"}})
                const {{left, top}} = view.canvas_view.el.getBoundingClientRect(), {{frame}} = view
                return [left + frame.x_scale.compute(x), top + frame.y_scale.compute(y)]
            }}""",
            [x, y],
        )

    def _compare(self, x, weights):
        names, axes, inputs = self.state.inputs, self.source("axes"), self.state.survey.inputs
        assert axes["names"] == names
        columns, n = [inputs.names.index(name) for name in names], len(names)
        ends = pd.DataFrame(1.0, [0, 1], inputs.names)
        ends[names] = np.array(axes["values"])[:, [0, -1]].T
        limits = inputs.points(ends)[0].T
        below = self.source("below")
        side = round(len(below["image"][0]) ** 0.5) // n
        image, bins = np.reshape(below["image"][0], (n, side, n, side)), round(side * FILL)
        for i, j in zip(*np.tril_indices(n, -1), strict=True):
            pair = [columns[i], columns[j]]
            plotted = image[n - 1 - i, :bins, j, :bins] * below["scales"][0][i * n + j]
            assert_allclose(plotted, oracle.depth(x[:, pair], weights, limits[pair], bins), 1e-5)
        resolved = oracle.resolved(x[:, columns], weights)
        assert_allclose(self.source("resolved")["resolution"], resolved, atol=1e-9)
        assert self.summary.locator(".headline").inner_text().startswith(share(weights.sum()))

    def check(self):
        """Wait for both plots and the headline to show the right numbers. Return the volume."""
        state, view = self.state, self.state.view
        kept = view.cloud.level == view.cloud.waves
        if state.changed:
            sd = view.targets.goals.sd[[NAMES.index(name) for name in view.counted]]
            orders = state.max_cutoff, state.second_cutoff, state.third_cutoff
            kept = oracle.plausible(view, view.counted, sd, state.cutoff, state.rule, orders)
            # The joint rule's threshold moves a little, but only ever in the slider's direction.
            own = view.cloud.level == view.cloud.waves
            if state.rule == "joint":
                kept = kept | own if view.volume.value > view.wave.volume.value else kept & own
        eventually(lambda: self._compare(view.cloud.points[kept], view.cloud.weights[kept]))
        return view.cloud.weights[kept].sum()

    def reset(self):
        self.button("Reset").click()
        self.state.reset()
        return self.check()


@pytest.fixture(params=["served", "lab"])
def screen(request, page, study, tmp_path):
    """The explorer, on a copy of the study."""
    copy = hm.Study.open(shutil.copytree(study.path, tmp_path / "study"))
    page.add_init_script(CANVAS_TEXT)
    if request.param == "served":
        page.goto(request.getfixturevalue("serve")(copy.path))
    else:
        lab = request.getfixturevalue("lab")
        lab.open(page, f"import hmwidgets as hm\nhm.explore(hm.Study.open({str(copy.path)!r}))")
        lab.run(page, 0)
    return Screen(page, copy, request.param == "lab")


slow_in_lab = pytest.mark.parametrize(
    "screen", ["served", pytest.param("lab", marks=pytest.mark.slow)], indirect=True
)


def test_each_judgement_redraws_both_plots(screen):
    own = screen.check()
    assert_allclose(own, screen.state.survey.study.volume().value)
    for name, steps, expected, grows in [
        ("error", -30, {"error": 0.7}, False),
        ("error", 60, {"error": 1.6}, True),
        ("discrepancy", -50, {"discrepancy": 0.5}, False),
        ("extra_discrepancy", 25, {"extra_discrepancy": 0.5}, True),
        ("cutoff", -10, {"cutoff": 2.5}, False),
        ("cutoff", 10, {"cutoff": 3.5}, True),
    ]:
        screen.press(name, steps, **expected)
        assert screen.check() > 1.2 * own if grows else screen.check() < 0.98 * own
        assert screen.reset() == own

    screen.choose("output", CO2)
    expect(screen.control("output_sd")).to_contain_text("2.5")
    screen.press("output_sd", 10, sd={CO2: 3.5})
    wider = screen.check()
    screen.press("output_discrepancy", 10, discrepancy_sd={CO2: 2.0})
    assert screen.check() > wider > own
    screen.reset()

    screen.choose("datasets", ["<i>A</i>"])
    wider = screen.check()
    expect(screen.summary).to_contain_text("training region")
    screen.choose("outputs", [CO2])
    assert screen.check() > wider > own
    screen.reset()

    screen.choose("rule", "max")
    screen.check()
    screen.press("max_cutoff", 10, max_cutoff=3.5)
    wider = screen.check()
    screen.press("second_cutoff", 40, second_cutoff=2.0)
    narrower = screen.check()
    screen.press("third_cutoff", 15, third_cutoff=0.75)
    assert screen.check() < narrower < wider
    screen.reset()

    screen.choose("wave", 1)
    first = screen.check()
    screen.press("budget", 50, budget=0.3)
    assert screen.check() < first
    screen.reset()
    screen.choose("wave", 2)
    screen.choose("inputs", [X, A])
    assert screen.check() == own


@slow_in_lab
def test_points_can_be_selected(screen):
    page, view = screen.page, screen.state.view
    screen.choose("inputs", [X, A])
    screen.check()

    def hover(x, y):
        page.mouse.move(*screen.on_pairs(x + 0.1, y))
        page.mouse.move(*screen.on_pairs(x, y), steps=2)
        expect(page.get_by_text(f"{X} = ")).to_be_visible(timeout=1000)

    screen.type(f"{CO2} > 400 and {LAMBDA} < 0")
    table = view.values([CO2, LAMBDA])
    selected = ((table[CO2] > 400) & (table[LAMBDA] < 0)).mean()
    expect(screen.summary).to_contain_text(f"{selected:.1%} of it is selected")
    screen.type("<script>alert(1)</script>")
    expect(screen.summary).to_contain_text("Cannot read the condition '<script>alert(1)</script>'")

    eventually(lambda: hover(1.4, 1.4))
    eventually(lambda: hover(0.4, 0.4))
    page.mouse.down()
    page.mouse.move(*screen.on_pairs(0.6, 0.6), steps=4)
    page.mouse.up()
    box = screen.control("condition").locator("input")
    eventually(lambda: _assert_in(f"<= {A} <=", box.input_value()))
    screen.state.condition = box.input_value()
    expect(screen.summary).to_contain_text("of it is selected")


def _assert_in(part, whole):
    assert part in whole


@slow_in_lab
def test_every_plot_and_its_options(screen):
    page = screen.page
    screen.type(f"{X} > 1")
    expect(screen.summary).to_contain_text("is selected")

    def wait_for_text(text):
        """Legends are part of the page; a plot's other words are painted."""

        def shown():
            legends = page.locator(".bk-Legend .bk-label").all_inner_texts()
            _assert_in(text, "\n".join(legends + page.evaluate("[...written]")))

        eventually(shown)

    changes = {
        "pairs": ("below", "lowest credible", "Lower left: lowest credible"),
        "ranges": ("by", "dataset", "<i>A</i> + B"),
        "runs": ("by", "wave", "Selected"),
        "measures": ("since", 1, "Wave 2"),
        "sweep": ("against", "discrepancy", "Volume against discrepancy"),
        "slice": ("along", A, A),
    }
    for tab, names in TABS.items():
        screen.button(tab).click()
        for name in names:
            page.locator(".hmw-plot select").select_option(label=PLOTS[name].title)
            page.get_by_text(PLOTS[name].caption).wait_for()
            page.wait_for_function(f"{PLOTS_SHOWN}.length == 1")
            if name in changes:
                page.evaluate("written.clear()")
                screen.choose(*changes[name][:2])
                wait_for_text(changes[name][2])
            if name == "pairs":
                screen.choose("above", "runs by wave")
                wait_for_text("Upper right: runs, by wave")
                screen.control("zoom").locator("input").uncheck()
                eventually(lambda: _assert_in([0.1, 1000], _ends(screen)))
            if name == "passing":
                wait_for_text(TEX)
                wait_for_text("<img src=x")
    screen.button("Inputs").click()
    page.locator(".hmw-plot select").select_option(label=PLOTS["pairs"].title)
    screen.choose("below", "optical depth")
    screen.button("Overview").click()
    screen.check()
    wait_for_text(X)


def _ends(screen):
    return np.round(np.array(screen.source("axes")["values"])[:, [0, -1]], 6).tolist()


@slow_in_lab
def test_download_and_apply(screen):
    study = screen.state.survey.study
    saved = (study.path / "study.toml").read_bytes()
    with screen.page.expect_download() as download:
        screen.page.get_by_text("Download inputs").click()
    table = pd.read_csv(download.value.path())
    assert list(table) == [X, A, LAMBDA] and study.screen(table).plausible.all()

    screen.press("cutoff", -20, cutoff=2.0)
    shown = screen.check()
    screen.button("Apply to study").click()
    expect(screen.summary).to_contain_text("Press again")
    assert (study.path / "study.toml").read_bytes() == saved
    screen.button("Apply to study").click()
    expect(screen.summary).to_contain_text("Applied.")
    study = hm.Study.open(study.path)
    assert list(study.targets.cutoff) == [2, 2, 2]
    assert_allclose(study.volume().value, shown, rtol=0.15)
    screen.state = State(study, inputs=screen.state.inputs)
    screen.check()


@pytest.mark.slow
def test_pieces_work_alone_and_follow_code(page, lab, study):
    lab.open(
        page,
        "import hmwidgets as hm\n"
        "from hmwidgets.widgets import Controls, LivePlot, LiveSummary, State\n"
        f"state = State(hm.Study.open({str(study.path)!r}))\n"
        "display(Controls(state)['cutoff'], LiveSummary(state))\n"
        "display(LivePlot(state, 'pairs'), LivePlot(state, 'resolution'))",
        "state.error = 0.5",
        "print(state.cutoff)",
        "state.set(rule='max', max_cutoff=1e-4)",
    )
    lab.run(page, 0)
    screen = Screen(page, study)
    screen.check()
    lab.run(page, 1)
    screen.press("cutoff", -4, cutoff=2.8, error=0.5)
    screen.check()
    assert lab.run(page, 2) == "2.8\n"
    lab.run(page, 3)
    expect(screen.summary).to_contain_text("The nearest point is held back by")
    eventually(lambda: _assert_in(True, np.array(screen.source("below")["image"]) > 0))


def test_the_server_is_local_and_each_visitor_has_their_own_state(page, serve, study):
    url = serve(study.path, "--prefix", "user/ada/explorer")
    assert url.endswith("/user/ada/explorer/")
    sockets = [s for child in psutil.Process().children() for s in child.net_connections()]
    port = int(url.split(":")[2].split("/")[0])
    assert {s.laddr.ip for s in sockets if s.laddr.port == port} == {"127.0.0.1"}
    other = page.context.new_page()
    page.goto(url)
    other.goto(url)
    first, second = Screen(page, study), Screen(other, study)
    first.press("cutoff", -10, cutoff=2.5)
    assert first.check() < second.check()
    second.button("Experiments").click()
    expect(second.summary).to_be_hidden()
