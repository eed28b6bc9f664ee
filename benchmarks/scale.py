"""Large emulators, the gain from a second core, and the overhead of running a simulator.

python benchmarks/scale.py [fit] [cores] [overhead]
"""

import os
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import hmwidgets as hm
from hmwidgets.models import arabidopsis
from hmwidgets.problem.inputs import Inputs
from hmwidgets.study import simulating
from hmwidgets.study.run_store import RunStore

INPUTS = Inputs.read(arabidopsis.INPUTS)


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def points(n, seed=0):
    return INPUTS.from_unit(np.random.default_rng(seed).random((n, 31)))


def fitted(n):
    x = points(n)
    return timed(hm.fit_emulators, x, arabidopsis.simulate(x), inputs=arabidopsis.INPUTS)


def fit():
    new = points(2000, 1)
    truth = arabidopsis.simulate(new)
    for n in (2000, 20_000):
        emulators, seconds = fitted(n)
        error = (((emulators.predict(new).mean - truth) ** 2).mean() ** 0.5 / truth.std()).mean()
        lower, upper = emulators.interval(new, 0.99)
        missed = ((truth < lower) | (truth > upper)).mean().mean()
        print(f"{n} runs: {seconds:.0f} s, RMSE / sd {error:.2f}, {missed:.1%} outside 99%")
    many = points(1_000_000)
    tracemalloc.start()
    result, seconds = timed(emulators.predict, many)
    extra = tracemalloc.get_traced_memory()[1] - sum(part.to_numpy().nbytes for part in result)
    tracemalloc.stop()
    print(f"1,000,000 points: {seconds:.0f} s, {extra / 1e9:.2f} GB beyond the result")


def cores():
    fitted(40)
    new, seconds = points(50_000, 1), []
    for threads in "12":
        os.environ["HMW_THREADS"] = threads
        emulators, fitting = fitted(400)
        seconds.append([fitting, timed(emulators.predict, new)[1]])
    print("two cores over one, fitting and predicting:", np.divide(*seconds).round(2))


def overhead():
    choices = {
        "function": {"simulator": lambda a: {"y": a}},
        "command": {"command": "sh -c 'echo {\\\"y\\\": 1} > $0' {outputs}"},
    }
    for name, choice in choices.items():
        with tempfile.TemporaryDirectory() as folder:
            study = hm.Study.create(folder, {"a": (0, 1)}, {"y": {"lower": 0}}, **choice)
            design, path = study.propose(10_000, method="random"), Path(folder)
            simulator = simulating.load(study.definition, choice.get("simulator"), path, None)
            jobs = simulating.jobs_for(design, design[:0], 1, path / "logs")
            how = {"proven": False, "workers": 1, "executor": None, "timeout": None, "retries": 0}
            seconds = timed(simulating.simulate, simulator, jobs, RunStore(path, ()), ["y"], **how)[
                1
            ]
            print(f"{name}: {seconds / 10:.2f} ms a run, {study.runs().y.count():,} stored")


for part in sys.argv[1:] or ["fit", "cores", "overhead"]:
    {"fit": fit, "cores": cores, "overhead": overhead}[part]()
