"""Choosing experiments on the Arabidopsis problem: speed, memory, and the thesis's results.

python benchmarks/experiments.py SHARED speed|memory|slider|thesis|small

SHARED holds arabidopsis/matching_sample.csv. The triple sums are timed on a few candidates and
scaled to all 149, as their time does not depend on the candidate.
"""

import argparse
import resource
import runpy
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hmwidgets as hm
from hmwidgets import experiments as x
from hmwidgets.models import arabidopsis
from hmwidgets.threads import single_threaded_blas

SD = np.sqrt(0.02)
CUT, TRIO = x.SpaceCutOut(), ["k3_k2", "k5_k4", "k18"]
REMAINING = x.LogRemaining(CUT, 1e-4)
SERVER = f"""
import socket, sys, panel, hmwidgets as hm
from hmwidgets.apps.experiments import ExperimentState, page
from hmwidgets.models import arabidopsis
experiments = hm.Experiments(sys.argv[1], {SD}, inputs=arabidopsis.INPUTS)
values = dict(transform="log-remaining", resolve={TRIO}, mix=0.2)
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
panel.serve(
    lambda: page(ExperimentState(experiments, **values)), port=port, address="127.0.0.1",
    websocket_origin=f"127.0.0.1:{{port}}", show=False,
)
"""
WATCH = """() => {
    const source = window.Bokeh?.documents[0]?.get_model_by_name("ranking")
    const view = source && [...Bokeh.index.all_views()].find(
        (view) => view.model.type == "Figure" && view.has_finished())
    if (!view) return false
    let fresh = false
    window.paints = []
    document.addEventListener("keydown", (event) => window.pressed = event.timeStamp, true)
    source.properties.data.change.connect(() => fresh = true)
    view.repainted.connect(() => {
        if (fresh) requestAnimationFrame(() => paints.push(performance.now() - pressed))
        fresh = false
    })
    return true
}"""


def timed(work, repeats=5):
    """Return the median time of a call, after one that compiles, and its result."""
    seconds, result = [], work()
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return np.median(seconds), result


def triple_sum(f, utility):
    """Equation 6.3.29 with 20 draws per point, in blocks that fit the cache."""
    z = (f[:, None] / SD + np.random.default_rng(0).standard_normal((len(f), 20))).ravel()
    f = f / SD
    blocks = np.split(z, len(z) // 40)
    with single_threaded_blas():  # threads only slow down products this small
        return np.mean([utility(np.abs(block[:, None] - f)) for block in blocks])


def plain_resolution(values):
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    n, d = values.shape
    features = np.hstack(
        [np.ones((n, 1)), values, (values[:, None] * values[..., None]).reshape(n, -1)]
    )
    before = np.linalg.det(np.atleast_2d(np.cov(values.T)))

    def utility(implausibility):
        sums = (implausibility <= 3) @ features
        count = np.maximum(sums[:, :1], 2)
        mean = sums[:, 1 : 1 + d] / count
        square = (sums[:, 1 + d :] / count).reshape(-1, d, d) - mean[:, None] * mean[..., None]
        return (1 - np.linalg.det(square * (count / (count - 1))[..., None]) / before).mean()

    return utility


def speed(points, outputs):
    def cut(implausibility):
        return np.count_nonzero(implausibility > 3, axis=1) / implausibility.shape[1]

    low, pair = points["k6a"].median(), ["etr1_fa_PIN", "fcfe_ET"]
    weights = np.where(points["k6a"] <= low, 4.0, 1.0)
    trio = plain_resolution(np.log(points[TRIO].to_numpy()))
    cases = {
        "space cut out": (CUT, lambda i: np.count_nonzero(i > 3) / i.size),
        "log remaining": (REMAINING, lambda i: np.log(1.0001 / (1.0001 - cut(i))).mean() / 9.21044),
        "per cost": (x.PerCost(CUT), lambda i: np.count_nonzero(i > 3) / i.size),
        "region weights": (
            x.SpaceCutOut(x.Within("k6a", upper=low)),
            lambda i: ((i > 3) @ weights).mean() / weights.sum(),
        ),
        "implausibility ramp": (
            x.SpaceCutOut(worth=x.Ramp(2, 4)),
            lambda i: (i.clip(2, 4).mean() - 2) / 2,
        ),
        "3 inputs resolved": (x.Resolution(TRIO), trio),
        "2 outputs resolved": (x.Resolution(pair), plain_resolution(outputs[pair].to_numpy())),
        "mixture": (
            0.5 * CUT + 0.5 * x.Resolution(TRIO),
            lambda i: (np.count_nonzero(i > 3) / i.size + trio(i)) / 2,
        ),
    }
    print("criterion             triple sum s   ours s   ratio  largest difference")
    for name, (criterion, utility) in cases.items():
        given = {} if criterion is CUT else {"points": points, "inputs": arabidopsis.INPUTS}
        given["criterion"] = criterion
        ours, ranking = timed(lambda given=given: hm.rank_experiments(outputs, SD, **given))
        some = ranking["utility"][::30]
        each = [
            timed(lambda c=c, u=utility: triple_sum(outputs[c].to_numpy(), u), 1)
            for c in some.index
        ]
        seconds, values = np.array(each).T
        plain, difference = np.median(seconds) * outputs.shape[1], np.abs(some - values).max()
        print(
            f"{name:22}{plain:11.1f}{ours:10.4f}{plain / ours:8.0f}{difference:12.4f}", flush=True
        )
    for criterion in (CUT, REMAINING, x.Resolution(TRIO)):
        experiments = hm.Experiments(outputs, SD, points=points, inputs=arabidopsis.INPUTS)
        seconds, _ = timed(lambda e=experiments, c=criterion: e.changed().choose(8, c), 1)
        print(f"choosing 8 by {criterion}: {seconds:.2f} s")


def memory(points, _):
    """Ten jittered copies of each point stand for a sample of 20,000."""
    many = pd.concat([points] * 10, ignore_index=True)
    many *= np.exp(0.02 * np.random.default_rng(0).standard_normal(many.shape))
    outputs = arabidopsis.outputs(many, arabidopsis.candidate_names())
    experiments = hm.Experiments(outputs, SD, points=many, inputs=arabidopsis.INPUTS)
    for name, work in {
        "rank by space cut out": experiments.rank,
        "rank by log remaining": lambda: experiments.rank(REMAINING),
        "rank by 3 inputs resolved": lambda: experiments.rank(x.Resolution(TRIO)),
        "choose 8 by space cut out": lambda: experiments.choose(8).utility,
        "choose 8 by log remaining": lambda: repr(experiments.choose(8, REMAINING)),
    }.items():
        start = time.perf_counter()
        work()
        print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def small_example():
    """Section 6.2.5: sample the inputs that match dataset A, and choose among B and C."""
    targets = arabidopsis.TARGETS
    known, later = targets[targets["dataset"] == "A"], targets[targets["dataset"] != "A"]

    @hm.vectorised
    def simulate(points):
        return arabidopsis.outputs(points, known["name"])

    with tempfile.TemporaryDirectory() as folder:
        study = hm.Study.create(folder, arabidopsis.INPUTS, known, simulator=simulate, seed=1)
        wave = study.run(6, 700)
        points = study.sample(20_000)
    points = points[study.definition.targets.goals.met(simulate(points).to_numpy()).all(axis=1)]
    print(f"{len(points):,} match; the study expects to have lost {wave.record.expected_loss:.1%}")
    points = points.head(2000)
    outputs = arabidopsis.outputs(points, later["name"])
    experiments = hm.Experiments(outputs, SD, points=points, inputs=arabidopsis.INPUTS)
    print(experiments.rank(), experiments.choose(2), sep="\n")
    print(experiments.rank(x.Resolution(TRIO)).head(3))
    resolution = experiments.resolution().stack()
    print("most resolved:", resolution.idxmax(), resolution.max())


def thesis(points, outputs):
    """Section 6.8 and Table 6.2."""
    cost = {name: 5 if name.endswith(("PIN", "ET")) else 3 for name in outputs}
    experiments = hm.Experiments(outputs, SD, points=points, inputs=arabidopsis.INPUTS, cost=cost)
    columns = {
        CUT: "etr1_fa_PIN etr1_fafc_PIN PLSox_fafc_ET etr1_fafe_PIN",
        REMAINING: "etr1_fa_PIN etr1_fafc_PIN PLSox_fafc_ET plsetr1_fa_PIN",
        x.Resolution(TRIO): "etr1_fa_PLSm etr1_fa_CK etr1_fafc_ET PLSox_fa_PLSm",
        x.PerCost(REMAINING, 0.5): "etr1_fa_PIN etr1_fafc_PIN PLSox_fe_Auxin PLSox_fafc_PLSm",
    }
    for criterion, theirs in columns.items():
        print(f"\n{criterion}", experiments.rank(criterion).iloc[[0, 1, 2, 3, -1]], sep="\n")
        print("second:", experiments.rank(criterion, given=theirs.split()[0]).head(4), sep="\n")
        for search in ("forward", "swaps"):
            print(experiments.choose(4, criterion, search=search))
        print(f"The thesis's four: {experiments.utility(theirs.split(), criterion):.4f}")


def slider(points, outputs):
    """Time a key press on a slider until the frame that holds the new ranking, on a served page."""
    from playwright.sync_api import sync_playwright

    tools = runpy.run_path(str(Path(__file__).parents[1] / "tests/browser/conftest.py"))
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        points.join(outputs).to_csv(table := Path(scratch, "table.csv"), index=False)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        server = [sys.executable, "-u", "-c", SERVER, str(table)]
        with (
            tools["running"](server, Path(scratch, "log"), r"at http://\S+:(\d+)") as port,
            tools["watched_page"](browser) as page,
        ):
            page.goto(f"http://127.0.0.1:{port[1]}")
            page.wait_for_function(WATCH)
            for control in ("log_alpha", "mix", "cost_power", "error"):
                page.locator(f".hmw-{control} .noUi-handle").focus()
                page.evaluate("paints.length = 0")
                for count in range(1, 13):
                    page.keyboard.press("ArrowRight")
                    page.wait_for_function(f"paints.length >= {count}", polling=300)
                times = page.evaluate("paints")
                print(
                    f"{control}: median {np.median(times):.0f} ms, most {max(times):.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, slider, thesis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("part", choices=[*parts, "small"])
    args = parser.parse_args()
    if args.part == "small":
        small_example()
    else:
        sample = pd.read_csv(args.shared / "arabidopsis/matching_sample.csv")
        parts[args.part](sample, arabidopsis.outputs(sample, arabidopsis.candidate_names()))
