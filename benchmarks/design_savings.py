"""How many runs a design method needs to misclassify as little as space-filling designs do.

python benchmarks/design_savings.py [--seeds 10] [--only NAME] [--methods optimal]

Every method starts from the same first wave, and then makes waves of half its size. The volume
that is misclassified, kept but not matching or matching but ruled out, is measured with the
simulator. Runs are counted after the first wave, and interpolated between waves on a log scale.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from problems import PROBLEMS, Problem

import hmwidgets as hm
from hmwidgets.models import sir
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.targets import Targets

WAVES = 4
FINISHED = 0.005  # of the true volume: smaller errors are lost in the noise of measuring them


def sir_problem():
    inputs, goals = Inputs.read(sir.INPUTS), Targets.read(sir.TARGETS).goals
    return Problem(
        lambda u: sir.simulate(inputs.from_unit(u)).to_numpy(), 3, goals.value, goals.sd, 30
    )


def study_of(problem, folder, seed, **judgements):
    inputs, outputs = [f"x{j}" for j in range(problem.d)], [f"y{j}" for j in range(len(problem.sd))]

    @hm.vectorised
    def simulate(points):
        return pd.DataFrame(problem.outputs(points.to_numpy()), columns=outputs)

    targets = pd.DataFrame({"name": outputs, "value": problem.value, "sd": problem.sd})
    ranges = dict.fromkeys(inputs, (0, 1))
    study = hm.Study.create(folder, ranges, targets, simulator=simulate, seed=seed, **judgements)
    return study, simulate


def histories(problem, methods, seeds, rule):
    """Yield a row for each seed, method and wave."""

    def implausibility(u):
        return (np.abs(problem.outputs(u) - problem.value) / problem.sd).max(axis=1)

    truth = hm.sample_region(implausibility, [0] * problem.d, [1] * problem.d, 4000, seed=0)

    def measured(study):
        kept = study.screen(pd.DataFrame(truth.points, columns=study.inputs.name)).plausible.mean()
        volume, wave = study.volume().value, study.waves[-1]
        wrong = (implausibility(study.sample(4000).to_numpy()) > 3).mean() if volume else 0.0
        return {
            "misclassified": volume * wrong / truth.volume.value + 1 - kept,
            "retention": kept,
            "unreliable": (wave.diagnostics.verdict == "unreliable").mean(),
        }

    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            first, simulate = study_of(problem, Path(scratch, "first"), seed, rule=rule)
            first.run(1, problem.runs, method="space-filling")
            start = measured(first)
            for method in methods:
                folder = shutil.copytree(first.path, Path(scratch, method))
                study = hm.Study.open(folder, simulator=simulate)
                yield {"seed": seed, "method": method, "wave": 0} | start
                for wave in range(1, WAVES + 1):
                    study.run(1, problem.runs // 2, method=method)
                    yield {"seed": seed, "method": method, "wave": wave} | measured(study)


def share_of_runs(curve, baseline):
    """Return the runs that ``curve`` needs over those of ``baseline``, to reach the worse end."""
    curves = [np.minimum.accumulate(np.log(np.maximum(c, FINISHED))) for c in (curve, baseline)]
    goal = max(c[-1] for c in curves)
    needed = [np.interp(-goal, *np.unique(-c, return_index=True)) for c in curves]
    return max(needed[0], 0.1) / max(needed[1], 0.1)


def summary(table):
    curves = table.pivot(index=["method", "seed"], columns="wave", values="misclassified")
    for method, rows in table.groupby("method", sort=False):
        pairs = zip(curves.loc[method].values, curves.loc["space-filling"].values, strict=True)
        shares, last = [share_of_runs(*pair) for pair in pairs], rows[rows.wave == WAVES]
        yield {
            "method": method,
            "share of runs": np.median(shares),
            "quartiles": "{:.2f}-{:.2f}".format(*np.quantile(shares, [0.25, 0.75])),
            "misclassified / true": last.misclassified.median(),
            "mean retention": last.retention.mean(),
            "least": last.retention.min(),
            "unreliable": rows[rows.wave > 0].unreliable.mean(),
        }


if __name__ == "__main__":
    problems = PROBLEMS | {"SIR": sir_problem()}
    usual = ["SIR", "2 inputs, 20 runs", "corner", "second solution", "discontinuity"]
    usual += ["plateau", "fine ripple"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", choices=problems, default=usual)
    parser.add_argument("--methods", nargs="*", default=["optimal"])
    parser.add_argument("--rule", default="joint")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for name in args.only:
        rows = histories(problems[name], ["space-filling", *args.methods], seeds, args.rule)
        table = pd.DataFrame(summary(pd.DataFrame(rows))).set_index("method")
        print(name, table.round(4).to_string(), sep="\n", flush=True)
