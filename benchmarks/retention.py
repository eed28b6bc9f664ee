"""Retention, yield and the study's own estimate of its loss, with default settings.

python benchmarks/retention.py [--seeds 3] [--only NAME]
"""

import argparse
import tempfile
import time

import numpy as np
import pandas as pd
from problems import PROBLEMS

import hmwidgets as hm


def measure(problem, seeds):
    inputs, outputs = [f"x{j}" for j in range(problem.d)], [f"y{j}" for j in range(len(problem.sd))]

    def implausibility(u):
        return (np.abs(problem.outputs(u) - problem.value) / problem.sd).max(axis=1)

    @hm.vectorised
    def simulate(points):
        return pd.DataFrame(problem.outputs(points.to_numpy()), columns=outputs)

    # True matches come from plain rejection wherever that finds enough of them.
    u = np.random.default_rng(0).random((min(1_000_000, 10**7 // len(outputs)), problem.d))
    truth = u[implausibility(u) <= 3][:10_000]
    if len(truth) < 500:
        truth = hm.sample_region(implausibility, u[0] * 0, u[0] * 0 + 1, 3000, seed=0).points
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            targets = pd.DataFrame({"name": outputs, "value": problem.value, "sd": problem.sd})
            study = hm.Study.create(
                folder, dict.fromkeys(inputs, (0, 1)), targets, simulator=simulate, seed=seed
            )
            start = time.perf_counter()
            wave = study.run(problem.waves, problem.runs, method=args.method)
            row = {"seed": seed, "waves": wave.number, "seconds": time.perf_counter() - start}
            row["volume"] = wave.volume.value
            if len(truth):
                kept = study.screen(pd.DataFrame(truth, columns=inputs)).plausible.to_numpy()
                row |= {"retention": kept.mean(), "expected": 1 - wave.record.expected_loss}
                if wave.volume.value:
                    row["yield"] = (implausibility(study.sample(2000).to_numpy()) <= 3).mean()
                if problem.small_piece:
                    small = problem.small_piece(truth)
                    row |= {"small share": small.mean(), "small kept": kept[small].mean()}
            yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--method", help="of proposing runs; by default the study's own")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for name in args.only:
        for row in measure(PROBLEMS[name], seeds):
            print(f"{name:22}", *(f"{key} {value:.4g}" for key, value in row.items()), sep="  ")
