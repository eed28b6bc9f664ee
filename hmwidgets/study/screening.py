"""Judge and predict points, each by the last wave whose region held it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.derived import unaimed
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.match.region import depth
from hmwidgets.match.rules import implausibility
from hmwidgets.problem.inputs import outside_cube
from hmwidgets.study.wave import Wave, positions


def _by_judge(waves: list[Wave], passed: Ints) -> Iterator[tuple[Wave, Ints]]:
    """Yield each wave with the points that it has the last word on."""
    last = next((k for k, wave in enumerate(waves) if wave.volume.value == 0), len(waves) - 1)
    judge = np.minimum(passed, last)
    for k in np.unique(judge):
        yield waves[k], np.flatnonzero(judge == k)


def _worst_outputs(wave: Wave, x: Floats) -> Floats:
    """Return two columns: the largest textbook implausibility, and the output most at fault."""
    rule = wave.rule

    def worst(latent: Prediction) -> Floats:
        textbook = implausibility(rule.goals, rule.emulators.unwarp(latent)).max(axis=1)
        return np.column_stack([textbook, rule.blame(latent).argmax(axis=1)])

    return rule.emulators.in_blocks(x, worst)


def screen(waves: list[Wave], x: Floats, input_names: list[str]) -> pd.DataFrame:
    """Return each point's implausibility and verdict, and the wave and output that ruled it out."""
    outside = outside_cube(x)
    in_box = outside.sum(axis=1) == 0
    passed, largest = np.zeros(len(x), np.intp), np.zeros(len(x))
    passed[in_box] = depth([wave.cut for wave in waves], x[in_box])
    culprit = np.full(len(x), "", object)
    for wave, rows in _by_judge(waves, passed) if waves else ():
        rows = rows[in_box[rows]]
        if wave.record.used:
            largest[rows], worst = _worst_outputs(wave, x[rows]).T
            culprit[rows] = np.array(wave.record.used, object)[worst.astype(int)]
        for name, barrier in wave.barriers.items():
            stopped = rows[~barrier.keeps(x[rows])]
            culprit[stopped] = name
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
