"""How often a study loses a narrow second solution, over random problems that have one.

python benchmarks/narrow.py [--problems 100] [--first-seed 1000]

The output has two wells, the second of which holds about 2 to 5% of the matches. Each study has
2 to 4 inputs and four waves of 25 to 90 runs. Where the wells meet in a crease, the narrow one
leaves no trace outside its own rim.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd

import hmwidgets as hm

SD, RUNS = 0.008, {2: 25, 3: 55, 4: 90}
JOINS = {
    "harmonic": lambda wide, narrow: wide * narrow / (wide + narrow),
    "product": lambda wide, narrow: np.expm1(-4 * wide) * np.expm1(-4 * narrow) / 4,
    "crease": np.minimum,
}


def measure(join, seed):
    rng = np.random.default_rng(seed)
    d, centres = int(rng.choice([2, 3, 3, 4])), np.zeros((2, 1))
    while np.linalg.norm(centres[0] - centres[1]) < 0.55:
        centres = rng.uniform(0.15, 0.85, (2, d))
    stretch, steepness = rng.uniform(0.7, 1.4, d), np.array([[1], [rng.uniform(20, 60) ** (2 / d)]])

    def wells(u):
        return steepness * (((u - centres[:, None]) * stretch) ** 2).sum(axis=2)

    @hm.vectorised
    def simulate(points):
        return pd.DataFrame({"y": join(*wells(points.to_numpy()))})

    u, names = rng.random((100_000 * d, d)), [f"x{j}" for j in range(d)]
    wide, narrow = wells(u)
    matches = join(wide, narrow) <= 3 * SD
    with tempfile.TemporaryDirectory() as folder:
        inputs, targets = dict.fromkeys(names, (0, 1)), {"y": {"value": 0, "sd": SD}}
        study = hm.Study.create(folder, inputs, targets, simulator=simulate, seed=seed)
        volume = study.run(4, RUNS[d]).volume.value
        kept = study.screen(pd.DataFrame(u[matches & (narrow < wide)], columns=names)).plausible
    return kept.mean(), volume / matches.mean()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--problems", type=int, default=100)
parser.add_argument("--first-seed", type=int, default=1000)
args = parser.parse_args()
for name, join in JOINS.items():
    seeds = range(args.first_seed, args.first_seed + args.problems)
    kept, excess = np.array([measure(join, seed) for seed in seeds]).T
    print(
        f"{name}: over half of the narrow solution lost in {(kept < 0.5).sum()} of {len(kept)};",
        f"mean kept {kept.mean():.1%}; median volume {np.median(excess):.1f} times the matches'",
    )
