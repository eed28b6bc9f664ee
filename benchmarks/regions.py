"""The sampler on two regions of known size, each the union of two thin ellipsoids.

python benchmarks/regions.py [--seeds 20]

The second region is that of Williamson and Vernon (2013).
"""

import argparse
import time

import numpy as np
from scipy.special import gamma

import hmwidgets as hm


def correlated(variances):
    sd = 0.5838968 * np.sqrt(np.tile(variances, 2))
    return np.outer(sd, sd) * (0.85 + 0.15 * np.eye(10))


REGIONS = {
    "2 inputs": (
        [[0, 0], [5, 4]],
        [[[2e-6, 8.75e-7], [8.75e-7, 2.5e-4]], [[5e-5, 8.25e-7], [8.25e-7, 2e-6]]],
    ),
    "10 inputs": (
        [[1] * 10, [4, 3, 3, 4, 3, 4, 4, 4, 2, 2]],
        [correlated([0.1, 0.0125, 0.025, 0.04, 0.01]), correlated([0.025, 0.1, 0.01, 0.01, 0.05])],
    ),
}


def measure(centres, covariances, seeds):
    d, whiteners = len(centres[0]), np.linalg.inv(np.linalg.cholesky(covariances))
    sizes = np.sqrt(np.linalg.det(covariances)) * np.pi ** (d / 2) / gamma(d / 2 + 1) * 0.3**d
    truth, rows = sizes.sum(), []

    def distances(x):
        white = ((x - centre) @ w.T for centre, w in zip(centres, whiteners, strict=True))
        return np.sqrt([np.einsum("ij,ij->i", z, z) for z in white])

    for seed in range(seeds):
        start = time.perf_counter()
        points, volume, _ = hm.sample_region(
            lambda x: distances(x).min(axis=0), [-3] * d, [7] * d, 1000, seed=seed
        )
        seconds, first = time.perf_counter() - start, (distances(points).argmin(axis=0) == 0).mean()
        covered = volume.lower <= truth <= volume.upper
        rows.append(
            [abs(volume.value / truth - 1), abs(first - sizes[0] / truth), covered, seconds]
        )
    error, share, covered, seconds = np.transpose(rows)
    return (
        f"volume {truth:.3g}; its error: median {np.median(error):.1%}, worst {error.max():.1%}; "
        f"first piece off by at most {100 * share.max():.1f} points; "
        f"interval right in {covered.sum():.0f} of {seeds}; median {np.median(seconds):.1f} s"
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=20)
args = parser.parse_args()
for name, region in REGIONS.items():
    print(f"{name}: {measure(*region, args.seeds)}", flush=True)
