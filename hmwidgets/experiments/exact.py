"""Expected space cut out without simulation.

Point x survives an observation made when x* is the truth with probability
p(d) = F(d + c) - F(d - c), where d = (f(x*) - f(x)) / s and F is the law of the error. The
expected space cut out is 1 - the mean of p over all pairs. Independent experiments multiply p.
"""

from functools import lru_cache

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.experiments.setting import Errors, Trial, error_cdf
from hmwidgets.threads import thread_count, thread_map
lazy from hmwidgets.experiments.pairs import sum_over_pairs

PAIRS_IN_SEARCH = 2_100_000
PAIRS_IN_RESULT = 200_000_000
_BINS_PER_SD = 16
_STEPS_PER_SD = 1024
_NEGLIGIBLE = 1e-7


@lru_cache(64)
def _survival(cutoff: float, df: float | None, steps_per_sd: int) -> Floats:
    """Return p at d = 0, 1 / steps_per_sd, ... until it is negligible, and a last entry of 0."""

    def chance(d: Floats) -> Floats:
        return error_cdf(cutoff - d, df) - error_cdf(-cutoff - d, df)

    coarse = cutoff + np.arange(1, 1000)
    reach = coarse[np.argmax(chance(coarse) < _NEGLIGIBLE)]
    return np.append(chance(np.arange(int(reach * steps_per_sd)) / steps_per_sd), 0.0)


def _close_gaps(position: Floats, widest: float) -> None:
    """Far points do not meet, so wide gaps can be closed. Outliers then cost no bins."""
    order = np.argsort(position)
    position[order[1:]] = np.minimum(np.diff(position[order]), widest).cumsum()


def singles(outputs: Floats, errors: Errors, trial: Trial) -> tuple[Floats, Floats]:
    """Return the expected space cut out by each single experiment, and each point's influence.

    The mean over pairs is a convolution, which is done on bins.
    """
    half = _survival(errors.cutoff, errors.df, _BINS_PER_SD)
    kernel = np.concatenate([half[:0:-1], half])
    # Sharing each of two points between bins adds a variance of 1/3, which this takes out again.
    kernel[1:-1] -= np.diff(kernel, 2) / 6
    which, n = np.array(trial.additions, np.intp), outputs.shape[1]
    per_unit, lowest = _BINS_PER_SD / errors.total_sd(which, trial.times), outputs.min(axis=1)
    bins = (outputs.max(axis=1) - lowest)[which] * per_unit
    kept, influence = np.empty(len(which)), np.empty((len(which), n), np.float32)
    for row, c in enumerate(trial.additions):
        position = (outputs[c] - lowest[c]) * per_unit[row]
        if bins[row] > 10 * len(kernel):
            _close_gaps(position, len(half) + 1)
            bins[row] = position.max()
        below, size = position.astype(np.intp), max(int(bins[row]) + 3, len(kernel))
        moved = np.bincount(below, position - below, size)
        mass = np.bincount(below, None, size) - moved
        mass[1:] += moved[:-1]
        smooth = np.correlate(mass, kernel, "same")
        kept[row] = mass @ smooth / n**2
        # Each point counts twice: as the truth, and as a point to rule out.
        influence[row] = ((kept[row] * n - smooth) * (2 / n**2))[below]
    return 1 - kept.clip(0, 1), influence


def space_cut_out(outputs: Floats, errors: Errors, trial: Trial, most_pairs: int) -> Floats:
    """Return the expected space cut out by each design.

    Past ``most_pairs``, each point meets only some others, as many as that allows.
    """
    if not trial.base:
        return singles(outputs, errors, trial)[0]
    n, table = outputs.shape[1], _survival(errors.cutoff, errors.df, _STEPS_PER_SD)
    shuffled = np.tile(np.random.default_rng(0).permutation(n), 2)
    base, additions = (
        np.ascontiguousarray(outputs[which].T[shuffled] * _STEPS_PER_SD / errors.total_sd(which, k))
        for which, k in (trial.members, (np.array(trial.additions, np.intp), trial.times))
    )
    # Points i and i + offset, around a circle, meet once for each offset up to n / 2.
    offsets = np.arange(1, min(n // 2, max(1, most_pairs // n)) + 1)
    shares = np.where(2 * offsets == n, 0.5, 1.0)
    shares *= (n - 1) / (shares.sum() or 1.0)
    parts = np.array_split(np.arange(len(offsets)), thread_count() if n * len(offsets) > 1e5 else 1)
    sums = thread_map(lambda p: sum_over_pairs(base, additions, offsets[p], table), parts)
    return 1 - (shares @ np.concatenate(sums) / n + table[0] ** (base.shape[1] + 1)) / n
