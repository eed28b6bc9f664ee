"""Default emulators beside the Python peers': error, honesty and CPU time on one thread.

python benchmarks/emulators.py SHARED --peers PYTHON [--outputs 3]

PYTHON is an interpreter with scikit-learn, mogp-emulator and autoemulate. The peers need minutes
for each large set, so every package gets only its first few ``--outputs``.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from functions import FUNCTIONS
from peers import PACKAGES
from scipy.stats import gmean

from hmwidgets.design.space_filling import latin_hypercube
from hmwidgets.problem.inputs import Inputs


def data_sets(shared, outputs):
    for name in ("borehole", "sir", "wide", "arabidopsis"):
        inputs, arrays = Inputs.read(shared / "bench" / name / "inputs.csv"), []
        for part in ("train", "test"):
            table = pd.read_csv(shared / "bench" / name / f"{part}.csv")
            arrays += [
                inputs.points(table)[0],
                table.drop(columns=inputs.names).to_numpy()[:, :outputs],
            ]
        yield name, *arrays
    for name, (function, d, n) in FUNCTIONS.items():
        rng = np.random.default_rng(2027)
        x, new = latin_hypercube(n, d, rng), rng.random((1000, d))
        yield name, x, function(x)[:, None], new, function(new)[:, None]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shared", type=Path)
parser.add_argument("--peers", default=sys.executable)
parser.add_argument("--packages", nargs="+", default=list(PACKAGES))
parser.add_argument("--outputs", type=int, default=3)
parser.add_argument("--keep", type=Path, help="a folder for each package's results")
args = parser.parse_args()
one_thread = os.environ | dict.fromkeys(
    ["HMW_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
)

with tempfile.TemporaryDirectory() as scratch:
    folder, runs = args.keep or Path(scratch), {}
    for name, x, y, new, truth in data_sets(args.shared, args.outputs):
        np.savez(folder / name, x=x, y=y, new=new, truth=truth, noisy=name == "arabidopsis")
        runs[name] = len(x)
    for package in args.packages:
        python = sys.executable if package == "hmwidgets" else args.peers
        command = [
            python,
            Path(__file__).with_name("peers.py"),
            package,
            folder / f"{package}.jsonl",
        ]
        files = [folder / f"{name}.npz" for name in runs]
        subprocess.run([*command, *files], env=one_thread, check=True, stdout=subprocess.DEVNULL)
    found = {path.stem: pd.read_json(path, lines=True) for path in folder.glob("*.jsonl")}

tables = {package: table.set_axis(list(runs)) for package, table in found.items()}
ours, peers = tables.pop("hmwidgets"), pd.concat(tables).groupby(level=1, sort=False)
summary = pd.DataFrame(
    {
        "runs": runs,
        "rmse": ours.rmse,
        "over best peer": ours.rmse / peers.rmse.min(),
        "missed %": 100 * ours.missed,
        "best peer's": 100 * peers.missed.min(),
        "log density": ours["log density"],
        "lead": ours["log density"] - peers["log density"].max(),
        "fit s": ours["fit s"],
        "times as fast": peers["fit s"].min() / ours["fit s"],
        "predict s": ours["predict s"],
        "times as fast ": peers["predict s"].min() / ours["predict s"],
    }
)
print(summary.to_string(float_format="{:.3g}".format))
ratios = summary["over best peer"]
print(f"RMSE over the best peer's: {gmean(ratios):.2f}, and at worst {ratios.max():.2f}")
means = {package: table.mean() for package, table in ({"hmwidgets": ours} | tables).items()}
print(pd.DataFrame(means).T.to_string(float_format="{:.3g}".format))
