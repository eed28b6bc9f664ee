"""Published ensembles: the volume beside the authors', and matches that they found later.

python benchmarks/published.py SHARED [--only SET ...] [--rule joint|max]

Each set under SHARED/data is added wave by wave with default settings.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

import hmwidgets as hm

LORENZ_TRUTH = [1.0, 10.0, 10.0, 10.0]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shared", type=Path)
parser.add_argument("--only", nargs="*")
parser.add_argument("--rule", default="joint")
args = parser.parse_args()

for data in sorted(path.parent for path in args.shared.glob("data/*/inputs.csv")):
    if args.only and data.name not in args.only:
        continue
    files = sorted(data.glob("wave_*.csv")) or [data / "runs.csv"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        study = hm.Study.create(
            folder, data / "inputs.csv", data / "targets.csv", seed=1, rule=args.rule
        )
        first = study.add_wave(files[0])
        # Later matches can reopen wave 1, so it is judged before they are added.
        verdicts = [study.screen(file).plausible for file in files[1:]]
        for file in files[1:]:
            study.add_wave(file)
        seconds = time.perf_counter() - start
        volumes = " ".join(f"{wave.volume.value:.3g}" for wave in [first, *study.waves[1:]])
        print(f"{data.name}: {seconds:.0f} s, volume by wave {volumes}")
        if verdicts:
            targets, later = study.definition.targets, pd.concat(map(pd.read_csv, files[1:]))
            matches = targets.goals.met(later[targets.names].to_numpy()).all(axis=1)
            kept = pd.concat(verdicts).to_numpy()[matches]
            print(f"  wave 1 alone keeps {kept.sum()} of {len(kept)} later matches")
        if data.name == "lorenz96":
            truth = pd.DataFrame([LORENZ_TRUTH], columns=study.inputs["name"])
            print("  the truth:", study.screen(truth).iloc[0].to_dict())
