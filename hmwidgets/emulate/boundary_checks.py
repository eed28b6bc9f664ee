"""Known boundaries as the numerics take them, and the ways in which one can be found wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.boundary_geometry import project
from hmwidgets.emulate.boundary_process import Values
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.protocol import Training, distinct_points

TOLERANCE = 1e-3
"""Differences below this share of an output's range are put down to a solver's error."""
_SAME_PLACE = 1e-9
_FAR = 3.5  # standard deviations


def compact(emulators: EmulatorSet) -> EmulatorSet:
    """Return the set without the members that none of its outputs uses, so that none is saved."""
    used = sorted({output.member for output in emulators.outputs})
    outputs = (replace(output, member=used.index(output.member)) for output in emulators.outputs)
    members = (emulators.members[k] for k in used)
    return replace(emulators, members=tuple(members), outputs=tuple(outputs))


@dataclass(frozen=True)
class Known:
    """A boundary's place, the outputs that it gives in increasing order, and their ``values``."""

    place: Floats
    outputs: Ints
    values: Values

    def of(self, outputs: Ints) -> Values:
        """Return the values of some of its outputs."""
        values = self.values.select(np.searchsorted(self.outputs, outputs))
        return compact(values) if isinstance(values, EmulatorSet) else values


class Objection(NamedTuple):
    """Why a boundary cannot be used for an output. If not ``certain``, it is only very unlikely."""

    boundary: int
    output: int
    reason: str
    certain: bool


def distances(x: Floats, place: Floats) -> Floats:
    """Return how far each point is from a boundary."""
    return np.linalg.norm(x - project(x, place), axis=1)


def meeting_place(first: Floats, second: Floats) -> Floats | None:
    """Return the place where two boundaries meet, if they do."""
    return None if (np.abs(first - second) > _SAME_PLACE).any() else project(first, second)


def disagreements(known: Sequence[Known], x: Floats) -> list[tuple[int, int, int, float, float]]:
    """Compare boundaries where they meet, at projections of ``x``.

    Return both boundaries, the output and its two values, wherever they differ.
    """
    found = []
    for (a, first), (b, second) in combinations(enumerate(known), 2):
        place = meeting_place(first.place, second.place)
        shared = np.intersect1d(first.outputs, second.outputs)
        if place is None or len(shared) == 0:
            continue
        sides = [(side.of(shared), side.place) for side in (first, second)]
        one, other = (values.predict(project(x, place)).mean for values, _ in sides)
        anywhere = np.vstack([one, other, *(v.predict(project(x, p)).mean for v, p in sides)])
        allowed = TOLERANCE * np.ptp(anywhere, axis=0) + 1e-9 * np.abs(anywhere).max(axis=0)
        for column, row in enumerate(np.abs(one - other).argmax(axis=0)):
            if abs(one[row, column] - other[row, column]) > allowed[column]:
                found.append((a, b, int(shared[column]), one[row, column], other[row, column]))
    return found


def against_runs(known: Sequence[Known], training: Training) -> list[Objection]:
    """Object to boundaries that differ from runs made on them, or give a stochastic output."""
    objections, (first, point, _) = [], distinct_points(training.x)
    allowed = TOLERANCE * (np.nanmax(training.y, axis=0) - np.nanmin(training.y, axis=0))
    scattered = (np.abs(training.y - training.y[first][point]) > allowed / 100).any(axis=0)
    for k, boundary in enumerate(known):
        rows = np.flatnonzero(distances(training.x, boundary.place) <= _SAME_PLACE)
        there = (
            boundary.values.predict(project(training.x[rows], boundary.place))
            if len(rows)
            else None
        )
        for column, j in enumerate(boundary.outputs):
            if scattered[j]:
                objections.append(Objection(k, j, "its replicate runs differ", certain=False))
            elif there is not None:
                runs, given = training.y[rows, j], there.mean[:, column]
                slack = allowed[j] + 1e-9 * np.abs(given) + 10 * np.sqrt(there.variance[:, column])
                excess = np.nan_to_num(np.abs(runs - given) - slack)
                if excess[worst := excess.argmax()] > 0:
                    reason = f"it gives {given[worst]:.6g} where a run on it gave {runs[worst]:.6g}"
                    objections.append(Objection(k, j, reason, certain=True))
    return objections


def far_from_emulator(
    known: Sequence[Known], used: Sequence[int], j: int, ordinary: EmulatorSet, training: Training
) -> list[Objection]:
    """Object to boundaries that are far from what the runs nearest to them lead one to expect."""
    objections, one = [], ordinary.select(np.array([j]))
    x, (lowest, highest, _) = training.x[np.isfinite(training.y[:, j])], one.outputs[0].seen
    for k in used:
        if not np.ptp(x[:, np.isfinite(known[k].place)], axis=0).all():
            continue  # the runs say nothing of how the output changes towards it
        nearest = np.argsort(distances(x, known[k].place))[: np.clip(len(x) // 4, 8, 50)]
        there = project(x[nearest], known[k].place)
        given, expected = known[k].of(np.array([j])).predict(there), one.latent(there)
        doubt = given.variance + (TOLERANCE * (highest - lowest)) ** 2
        variance = expected.variance + doubt * one.outputs[0].warp.slope(given.mean) ** 2
        gap = np.quantile(np.abs(one.warp(given.mean) - expected.mean) / np.sqrt(variance), 0.75)
        if gap > _FAR:
            reason = (
                f"it contradicts the runs near it, by {gap:.2g} sd or more at a quarter of them"
            )
            objections.append(Objection(k, j, reason, certain=False))
    return objections
