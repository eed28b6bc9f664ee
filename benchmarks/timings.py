"""Time every main feature through Python and ``hmw``, on fresh studies of several sizes.

python benchmarks/timings.py [SIZE ...] [cold]

Each size runs in a process of its own, whose peak memory is given. A slider is timed up to the
point where the browser takes over.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hmwidgets as hm

# inputs, outputs, runs, points
SIZES = {
    "small": (3, 3, 30, 1000),
    "usual": (20, 20, 400, 10_000),
    "10x runs": (20, 20, 4000, 10_000),
    "10x outputs": (20, 200, 400, 10_000),
    "10x points": (20, 20, 400, 100_000),
    "100 inputs": (100, 20, 400, 10_000),
}
HMW = [sys.executable, "-m", "hmwidgets.cli"]


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def command(*words, **options):
    return seconds(subprocess.run, words, check=True, capture_output=True, **options)


def simulator(d, q):
    """Return smooth outputs of six hidden quantities, each a mix of a few inputs."""
    rng = np.random.default_rng(d + q)
    mixing, weights = (
        rng.normal(size=(d, 6)) * (rng.random((d, 6)) < 4 / d),
        rng.normal(size=(6, q)),
    )

    def simulate(points):
        hidden = (points.to_numpy() - 0.5) @ mixing
        y = np.tanh(hidden) @ weights + 0.3 * np.sin(hidden @ weights[::-1])
        return pd.DataFrame(y, points.index).add_prefix("y")

    return simulate


def one_size(d, q, n, m, folder):
    from hmwidgets.study.tables.pairs import input_pairs
    from hmwidgets.widgets.state import State

    simulate, inputs = simulator(d, q), {f"x{j}": (0, 1) for j in range(d)}
    box = pd.DataFrame(np.random.default_rng(0).random((m, d)), columns=list(inputs))
    value, sd = simulate(box[:1]).iloc[0], 0.25 * simulate(box[:1000]).std()
    targets = pd.DataFrame({"name": value.index, "value": value, "sd": sd})
    study, times = hm.Study.create(folder / "s", inputs, targets, seed=1), {}
    design = study.propose(n)
    design.join(simulate(design)).to_csv(folder / "runs.csv", index=False)
    box.to_csv(folder / "points.csv", index=False)
    times["add a wave"] = seconds(study.add_wave, folder / "runs.csv")
    times["open"] = seconds(hm.Study.open, study.path)
    times["propose"] = seconds(study.propose, n)
    times["sample 1,000"] = seconds(study.sample, 1000)
    times["screen"] = seconds(study.screen, box)
    times["predict"] = seconds(study.predict, box)
    start, state = time.perf_counter(), State(study)
    input_pairs(state.view)
    times["explorer's first view"] = time.perf_counter() - start
    moves = [
        seconds(lambda c=c: (state.set(cutoff=c), input_pairs(state.view)))
        for c in (4, 2, 2.5, 3.5, 2.8, 3.2)
    ]
    times["first slider move"], times["later moves"] = moves[0], float(np.median(moves[1:]))
    times["hmw report"] = command(*HMW, "report", study.path, "--wave", "1")
    hm.Study.create(folder / "again", inputs, targets, seed=1)
    times["hmw add"] = command(*HMW, "add", folder / "again", folder / "runs.csv")
    times["hmw propose"] = command(
        *HMW, "propose", study.path, "-n", str(n), "-o", folder / "d.csv"
    )
    times["hmw status"] = command(*HMW, "status", study.path)
    times["hmw screen"] = command(*HMW, "screen", study.path, folder / "points.csv")
    return times | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


def cold_starts(folder):
    wave = f"from hmwidgets.models.examples import *; example_study('sir', {str(folder)!r} + '/%s')"
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first, again = (command(sys.executable, "-c", wave % k, env=empty_cache) for k in "ab")
    print(f"import hmwidgets {command(sys.executable, '-c', 'import hmwidgets'):.2f} s")
    print(f"hmw --help {command(*HMW, '--help'):.2f} s")
    print(
        f"three SIR waves in a new process {again:.1f} s; compiling adds {first - again:.1f} s once"
    )


with tempfile.TemporaryDirectory() as scratch:
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(one_size(*SIZES[sys.argv[2]], Path(scratch))))
        sys.exit()
    chosen = sys.argv[1:] or [*SIZES, "cold"]
    table = {
        size: json.loads(subprocess.check_output([sys.executable, __file__, "--one", size]))
        for size in chosen
        if size in SIZES
    }
    if table:
        print(pd.DataFrame(table).to_string(float_format="{:.2f}".format))
    if "cold" in chosen:
        cold_starts(Path(scratch))
