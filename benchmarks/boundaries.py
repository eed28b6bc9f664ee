"""Known boundaries on the two examples of Jackson (2018): equation 5.2.17, and Tables 5.2 and 5.3.

python benchmarks/boundaries.py [--seeds 10] [--only toy tables defaults]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.special import exprel

import hmwidgets as hm
from hmwidgets.design.first_wave import Prior, typical_length
from hmwidgets.design.space_filling import latin_hypercube
from hmwidgets.problem.inputs import Inputs
from hmwidgets.study.boundary_places import places_of

UPPER = {"k4": 10, "k6": 1, "k6a": 20, "k7": 10, "k8": 10, "k9": 1}
RANGES = {name: (0, upper, "sqrt") for name, upper in UPPER.items()}
INPUTS = Inputs.read(RANGES)
SIMPLE = {"kernel": "gaussian", "trend": "zero", "nugget": 0}


def toy(p):
    return -np.sin(2 * np.pi * p.x2) + 0.9 * np.sin(2 * np.pi * (1 - p.x1) * (1 - p.x2))


def peptide(points):
    """Return the PLS peptide at time 2 in the unfed wild type (section 5.4.1)."""
    k4, k6, k6a, k7, k8, k9 = points[list(UPPER)].to_numpy().T

    def change(_, state):
        a, c, e, r, m, p, s, t, x, n, i, w = state.reshape(12, -1)
        inwards = w / (1 + a) - 10 * i
        made = 0.2 + 1 / (1 + x) + 2.8 * e / (1 + c) * p / (0.01 + p)
        rates = [
            made - (2 + 0.45 * w / (10 + a)) * a,
            1 / (1 + a / 0.1) - c,
            0.1 + 0.1 * a * c - e,
            k4 * a * (1 - r) - r,
            k6 * r * k6a / (k6a + e) - k7 * m,
            k8 * m - k9 * p,
            (0.0003 + 0.498 * p) * (0.3 - s) - 4.98 * e * s,
            3 * s * (0.3 - t) - 0.0849 * t,
            0.3 - t - 0.1 * x,
            0.8 * x / (1 + c) * a / (0.3 + a) - n,
            1.35 * n - i + inwards,
            -inwards,
        ]
        return np.concatenate(rates)

    start = np.repeat([0.1, 0.1, 0.1, 1, 0.1, 0.1, 0.3, 0.3, 0.1, 0, 0, 0], len(points))
    end = solve_ivp(change, (0, 2), start, t_eval=[2], rtol=1e-9, atol=1e-11).y
    return pd.DataFrame({"PLSp": end.reshape(12, -1)[5]}, points.index)


def untranscribed(p):
    """Return the peptide where k6 or k8 is 0 (5.4.87 and 5.4.91)."""
    return 0.1 * np.exp(-2 * p.k9) * (1 + 2 * p.k8 * exprel(2 * (p.k9 - p.k7)))


def boundaries(less=0.0):
    return [hm.Boundary(name, 0, lambda p: untranscribed(p) - less) for name in ("k6", "k8")]


PLACES = places_of([boundary.where for boundary in boundaries()], INPUTS)
POINTS = INPUTS.from_unit(np.random.default_rng(0).random((2000, 6)))
TRUTH = peptide(POINTS)


def toy_example(_):
    """With no runs off the boundaries, as in Figures 5.2 and 5.4."""
    axis, runs = np.linspace(0.01, 0.99, 50), pd.DataFrame({"x1": 0.0, "x2": [0.2, 0.5, 0.8]})
    grid = pd.MultiIndex.from_product([axis, axis], names=["x1", "x2"]).to_frame(index=False)
    for places in ([("x1", 0)], [("x1", 0), ("x2", 0)], [("x1", 0), ("x1", 1)]):
        mean, sd = hm.fit_emulators(
            runs,
            toy(runs).to_frame("f"),
            inputs={"x1": (0, 1), "x2": (0, 1)},
            boundaries=[hm.Boundary(*place, toy) for place in places],
            **SIMPLE | {"lengths": 0.4, "variance": 1},
        ).predict(grid)
        error = mean.f - toy(grid)
        row = {"rmse": (error**2).mean() ** 0.5, "largest error in sd": (error / sd.f).abs().max()}
        if len(places) == 1:
            r = np.exp(-((grid.x1 / 0.4) ** 2))
            gaps = [mean.f + 1.9 * r * np.sin(2 * np.pi * grid.x2), sd.f**2 - 1 + r**2]
            row["from the printed formulas"] = np.abs(gaps).max()
        yield {"case": str(places)} | row


def designs(length, rng):
    knowing, ignoring = Prior(length, PLACES), Prior(length, PLACES[:0])
    # The thesis judges designs on a grid of six values per input, of which this is a sample.
    candidates, points = rng.random((1000, 6)), rng.integers(6, size=(2000, 6)) / 5
    even = latin_hypercube(60, 6, rng)
    plain, best = (
        candidates[p.choose("v-optimal", candidates, points, 60, 0)] for p in (ignoring, knowing)
    )
    return {
        "maximin": even,
        "warped maximin": knowing.warp(even),
        "V-optimal": plain,
        "warped V-optimal": knowing.warp(plain),
        "V-optimal, knowing": best,
    }


def tables(rng):
    """The thesis's emulator: fixed mean, variance and lengths, which are on a scale of [-1, 1]."""
    scoping = peptide(INPUTS.from_unit(rng.random((200, 6)))).PLSp
    for theta in (0.7, 1.2):
        runs = {name: INPUTS.from_unit(x) for name, x in designs(theta / 2, rng).items()}
        fixed = SIMPLE | {"lengths": theta / 2, "variance": scoping.var(), "inputs": RANGES}
        for word, known in (("without", []), ("with", boundaries(scoping.mean()))):
            row = {"case": f"theta {theta}, {word}"}
            for name, x in runs.items():
                fitted = hm.fit_emulators(x, peptide(x) - scoping.mean(), boundaries=known, **fixed)
                row[name] = fitted.validate(POINTS, TRUTH - scoping.mean()).rmse.PLSp
            yield row


def defaults(rng):
    """The package's own emulator and first waves."""
    for n in (30, 60):
        even = latin_hypercube(n, 6, rng)
        warped = Prior(typical_length(6), PLACES).warp(even)
        for word, design, known in (
            ("without", even, []),
            ("with", even, boundaries()),
            ("with, warped", warped, boundaries()),
        ):
            x = INPUTS.from_unit(design)
            y, start = peptide(x), time.process_time()
            fitted = hm.fit_emulators(x, y, inputs=RANGES, boundaries=known)
            seconds, check = time.process_time() - start, fitted.validate(POINTS, TRUTH).loc["PLSp"]
            figures = {"rmse": check.rmse, "in 99% interval": check.coverage, "seconds": seconds}
            yield {"case": f"{n} runs, {word}", "doubted": len(fitted.notes)} | figures


if __name__ == "__main__":
    parts = {"toy": toy_example, "tables": tables, "defaults": defaults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    args = parser.parse_args()
    for name in args.only:
        seeds = range(1, 2 if name == "toy" else args.seeds + 1)
        rows = [row for seed in seeds for row in parts[name](np.random.default_rng(seed))]
        means = pd.DataFrame(rows).groupby("case", sort=False).mean()
        print(means.to_string(float_format="{:.3g}".format), end="\n\n", flush=True)
