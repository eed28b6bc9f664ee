"""Save small studies of the current format, which between them hold every kind of saved part.

Run it once for each new format. The studies of released formats are never made again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import hmwidgets as hm
from hmwidgets.match import sampler
from hmwidgets.study import closing
from hmwidgets.study.definition import FORMAT

HERE = Path(__file__).parent / f"format-{FORMAT}"
INPUTS = {"a": (0, 1), "k": (0.1, 10, "log")}
KINDS = {"n": {"lower": 1, "upper": 3, "type": "integer"}, "c": {"levels": ["x", "y", "z"]}}
TARGETS = {"p": {"value": 1.0, "sd": 0.1, "dataset": "A"}}
closing.population_size = lambda d, cost: 32 * sampler.ISLANDS  # keeps the files small


def smooth(a, k):
    return {"p": np.sin(2 * a) + np.log10(k), "q": np.exp(a * k / 2) + abs(a - 0.5)}


def mixed(a, k, n, c, g):
    return smooth(a, k) | {"p": np.nan if a > 0.7 else a + n / g + (c == "y")}


def noisy(a, k, seed):
    rng = np.random.default_rng(seed)
    return {"p": rng.normal(2 * a + 0.5, 0.05) * (rng.random() < 0.6), "q": rng.normal(k, 0.1)}


def series(a, k):
    return {"p": a + np.log10(k), "t": np.exp(-a * np.linspace(0, 1, 101))}


def save(name, simulator, runs, inputs=INPUTS, replicates=None, **options):
    study = hm.Study.create(HERE / name, inputs, TARGETS, simulator=simulator, seed=1, **options)
    points = study.sample(12)
    for count in runs:
        study.run(1, count, replicates=replicates)
    points = pd.concat([points, study.sample(8)], ignore_index=True)
    mean, sd = study.predict(points)
    expected = [study.screen(points).plausible, mean.add_prefix("mean "), sd.add_prefix("sd ")]
    points.join(expected).to_csv(study.path / "expected.csv", index=False, float_format="%.10g")
    (study.path / ".lock").unlink(missing_ok=True)


save("processes", smooth, [24, 24])
save("network", smooth, [200], emulator="network")
save("separable", smooth, [20], rule="multivariate", emulator={"separable": True})
save("kinds", mixed, [60], INPUTS | KINDS | {"g": {"value": 4}}, constraints="a * n < 2.5")
save("stochastic", noisy, [240], replicates=15)
save("basis", series, [12], rule="max")
known = hm.Boundary("a", 0.0, lambda x: pd.DataFrame(smooth(x.a, x.k))[["p"]])
save("boundary", smooth, [12], boundaries=[known])
