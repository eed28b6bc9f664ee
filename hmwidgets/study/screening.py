"""Judge and predict points, each by the last wave whose region held it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate.derived import unaimed
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.region import depth
from hmwidgets.match.rules import implausibility
from hmwidgets.problem.inputs import outside_cube
from hmwidgets.study.wave import Wave, positions


def _last_judge(waves: list[Wave]) -> int:
    return next((k for k, wave in enumerate(waves) if wave.volume.value == 0), len(waves) - 1)


def _by_judge(waves: list[Wave], passed: Ints) -> Iterator[tuple[Wave, Ints]]:
    """Yield each wave with the points that it has the last word on."""
    judge = np.minimum(passed, _last_judge(waves))
    for k in np.unique(judge):
        yield waves[k], np.flatnonzero(judge == k)


def _judged(wave: Wave, x: Floats, explain_all: bool) -> tuple[Mask, Floats, np.ndarray]:
    """Return which points a wave keeps and, for the rest, their implausibility and its cause."""
    kept, largest, culprit = np.ones(len(x), bool), np.zeros(len(x)), np.full(len(x), "", object)
    stopped = {name: ~barrier.keeps(x) for name, barrier in wave.barriers.items()}
    threshold, explain_all = float(wave.record.threshold), explain_all or bool(stopped)
    if wave.record.used and (explain_all or threshold < np.inf):
        rule = wave.rule

        # One prediction serves for the verdict and for its cause.
        def judge(latent: Prediction) -> Floats:
            found = np.zeros((len(latent.mean), 3))
            found[:, 0] = (rule.scores(latent) <= threshold) | (threshold == np.inf)
            rows = (found[:, 0] == 0) | explain_all
            some = Prediction(*(part[rows] for part in latent))
            found[rows, 1] = implausibility(rule.goals, rule.emulators.unwarp(some)).max(axis=1)
            found[rows, 2] = rule.blame(some).argmax(axis=1)
            return found

        passes, largest, worst = rule.emulators.in_blocks(x, judge).T
        kept, culprit = passes == 1, np.array(wave.record.used, object)[worst.astype(int)]
    for name, rows in stopped.items():
        kept[rows], culprit[rows] = False, name
    return kept, largest, culprit


def screen(waves: list[Wave], x: Floats, input_names: list[str]) -> pd.DataFrame:
    """Return each point's implausibility and verdict, and the wave and output that ruled it out."""
    outside = outside_cube(x)
    in_box = outside.sum(axis=1) == 0
    passed, largest = np.zeros(len(x), np.intp), np.zeros(len(x))
    culprit, alive, last = np.full(len(x), "", object), np.flatnonzero(in_box), _last_judge(waves)
    for k, wave in enumerate(waves):
        kept, *found = _judged(wave, x[alive], k == last)
        if k <= last:
            largest[alive], culprit[alive] = found
        alive = alive[kept]
        passed[alive] += 1
    plausible = in_box & (passed == len(waves))
    culprit[plausible], largest[~in_box] = "", np.inf
    culprit[~in_box] = np.array(input_names, object)[outside[~in_box].argmax(axis=1)]
    return pd.DataFrame(
        {
            "implausibility": largest,
            "plausible": plausible,
            "ruled_out_in_wave": pd.Series(in_box * (passed + 1), dtype="Int64").mask(plausible),
            "ruled_out_by": culprit,
        }
    )


def predict(waves: list[Wave], x: Floats, names: list[str]) -> Prediction:
    """Predict the named outputs. One that a point's wave lacks comes from the next that has it."""
    mean, variance = np.full((2, len(x), len(names)), np.nan)
    passed = depth([wave.cut for wave in waves[:-1]], x)
    for judge, rows in _by_judge(waves, passed):
        wanted = set(names)
        for wave in waves[judge.number - 1 :]:
            if found := [name for name in wave.record.outputs if name in wanted]:
                cells = np.ix_(rows, positions(found, names))
                mean[cells], variance[cells] = unaimed(wave.emulators_of(found)).predict(x[rows])
                wanted -= set(found)
    return Prediction(mean, variance)
