"""Retention and yield against runs on the 31-input Arabidopsis problem.

python benchmarks/arabidopsis.py SHARED [--seed N] [--waves 20] [--runs 500] [--rule joint]
python benchmarks/arabidopsis.py SHARED --one-wave

SHARED holds arabidopsis/matching_sample.csv, which the study never sees. Time and memory cover
the study alone; it is measured afterwards. --one-wave uses bench/arabidopsis/train.csv.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import hmwidgets as hm
from hmwidgets.models import arabidopsis

TRUE_VOLUME = 6.2e-10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shared", type=Path)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--waves", type=int, default=20)
parser.add_argument("--runs", type=int, default=500)
parser.add_argument("--rule", default="joint")
parser.add_argument("--keep", type=Path, help="make the study in this folder, and keep it")
parser.add_argument("--one-wave", action="store_true")
args = parser.parse_args()
matches = args.shared / "arabidopsis/matching_sample.csv"

with tempfile.TemporaryDirectory() as scratch:
    study = hm.Study.create(
        args.keep or scratch,
        arabidopsis.INPUTS,
        arabidopsis.TARGETS,
        simulator=arabidopsis.simulate,
        seed=args.seed,
        rule=args.rule,
    )
    if args.one_wave:
        wave = study.add_wave(args.shared / "bench/arabidopsis/train.csv")
        print(f"volume {wave.volume}; retention {study.screen(matches).plausible.mean():.2%}")
        sys.exit()
    goals, seconds = study.definition.targets.goals, 0.0
    print(
        "wave   runs    volume retention expected   yield  volume x yield / truth  memory  seconds"
    )
    for number in range(1, args.waves + 1):
        start = time.perf_counter()
        wave = study.run(1, args.runs)
        seconds += time.perf_counter() - start
        retention = study.screen(matches).plausible.mean()
        if wave.volume.value == 0:
            print(f"{number:4} {number * args.runs:6}  the region is empty")
            break
        found = goals.met(arabidopsis.simulate(study.sample(2000)).to_numpy()).all(axis=1).mean()
        balance = wave.volume.value * found / (retention * TRUE_VOLUME or 1)
        loss = wave.record.expected_loss
        print(
            f"{number:4} {number * args.runs:6} {wave.volume.value:9.2e} {retention:9.2%} "
            f"{'' if loss is None else f'{1 - loss:.2%}':>8} {found:7.1%} {balance:23.2f} "
            f"{wave.record.memory:7.2f} {seconds:8.0f}",
            flush=True,
        )
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
