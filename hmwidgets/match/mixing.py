"""Move points about inside a region until they have forgotten where they began.

Points move in probit coordinates, where the uniform law on the cube is the standard normal and
the cube has no walls. Each half of the sample takes its proposals from a mixture fitted to the
other half: fitted to itself, it would be drawn towards where it already is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from hmwidgets.arrays import Floats
from hmwidgets.match.gliding import BOUNCES, Glider
from hmwidgets.match.mixture import Mixture, fit_mixture, propose
from hmwidgets.match.region import Cut, cheapest_first, contains, depth
from hmwidgets.threads import single_threaded_blas, thread_map

MIXED = 0.12
"""Points count as mixed once their mean correlation with where they began is below this."""
FAIRLY_MIXED = 0.3
"""This is enough where moves are costly: each further step would buy less than more points."""

_STEPS = np.concatenate([1.5 ** -np.arange(9.0), 3.0 ** -np.arange(4.0, 12.0)])
_JUMP_CHANCE = 0.25
_FITTED_POINTS = 4000
_MOST_MOVES = 2500
_GLIDE_CHANCE = 0.2
_SLOW = 30  # moves still needed, beyond which gliding is worth its cost
_MUCH_WORK, _MOST_WORK = 3e10, 4e11  # multiplications
_CALL_OVERHEAD = 200  # points: fewer take hardly less time
_COSTLY, _OVERTAKING, _FEW_ESCAPES = 20, 2, 0.01


def _cost(cuts: list[Cut]) -> float:
    return sum(cut.cost for cut in cuts)


@dataclass
class _Half:
    """Half of the points, and what it has learnt about how to move them."""

    z: Floats
    rng: np.random.Generator
    tried: Floats = field(default_factory=lambda: np.ones(len(_STEPS)))
    travelled: Floats = field(default_factory=lambda: _STEPS**0.25 * 1e-3)
    angle: float = 0.2
    work: float = 0.0

    def _step_chances(self) -> Floats:
        """Favour the step sizes that have carried points furthest per try."""
        merit = (self.travelled / self.tried) ** 2 + 1e-300
        return 0.9 * merit / merit.sum() + 0.1 / len(_STEPS)

    def _walk(self, z: Floats, mixture: Mixture, ladder: Floats, cuts: list[Cut]) -> None:
        size = np.searchsorted(ladder, self.rng.random(len(z)))
        noise, uniforms = self.rng.standard_normal(z.shape), self.rng.random((len(z), 3))
        moved, passed = propose(z, mixture, _STEPS[size], noise, uniforms, _JUMP_CHANCE)
        rows = np.flatnonzero(passed)
        rows = rows[contains(cuts, ndtr(moved[rows]))]
        z[rows] = moved[rows]
        self.tried += np.bincount(size, minlength=len(_STEPS))
        self.travelled += np.bincount(size[rows], minlength=len(_STEPS)) * _STEPS**2

    def _glide(self, z: Floats, glider: Glider, cuts: list[Cut]) -> None:
        moved = glider.glide(z, self.angle * self.rng.uniform(0.5, 1.5, len(z)), self.rng)
        inside = contains(cuts, ndtr(moved))
        z[inside] = moved[inside]
        self.angle = min(self.angle * np.exp(2 * (inside.mean() - 0.5)), 0.3)

    def move(
        self, other: Floats, gliding: bool, each: list[Cut], last: list[Cut], moves: int
    ) -> Floats:
        """Move under the cuts ``each``, then keep or undo the whole path by the cuts ``last``.

        A run of reversible moves is itself reversible, so this is a Metropolis step too. Return
        how many paths each of ``last`` undid.
        """
        z, mixture, slopes = self.z.copy(), fit_mixture(other), each[0].slopes
        glider = Glider.fitted(slopes, other) if gliding and slopes else None
        ladder = np.cumsum(self._step_chances())[:-1]
        self.tried, self.travelled = 0.5 * self.tried, 0.5 * self.travelled
        size = max(len(z), _CALL_OVERHEAD + len(z) // 2)
        for _ in range(moves):
            if glider and self.rng.random() < _GLIDE_CHANCE:
                self._glide(z, glider, each)
                self.work += size * BOUNCES * each[0].cost / 2
            else:
                self._walk(z, mixture, ladder, each)
        self.work += size * (moves * (_cost(each) + 2e4) + _cost(last))
        rows = np.flatnonzero((z != self.z).any(axis=1))
        passed = depth(last, ndtr(z[rows]))
        self.z[rows[passed == len(last)]] = z[rows[passed == len(last)]]
        return np.bincount(passed, minlength=len(last) + 1)[:-1]


def _memory(start: Floats, now: Floats) -> float:
    """Return the mean correlation between start and now, over whitened directions.

    One slow direction, such as which piece a point is in, must not hide among many fast ones.
    """
    a, b = start - start.mean(axis=0), now - now.mean(axis=0)
    sizes, axes = np.linalg.eigh(a.T @ a + b.T @ b)
    whitener = axes / np.sqrt(np.maximum(sizes, 1e-15 * sizes[-1] + 1e-300))
    shared = (a @ whitener).T @ (b @ whitener)
    correlations = np.linalg.eigvalsh(shared + shared.T)
    return float(max(correlations.mean(), correlations[-1] / 4))


@single_threaded_blas()
def mix(
    x: Floats,
    cuts: Sequence[Cut],
    rng: np.random.Generator,
    goal: float = MIXED,
    guide: Floats | None = None,
) -> tuple[Floats, float]:
    """Return the points after moving them inside the cuts, and their correlation with ``x``.

    ``guide`` holds other points of the region, which stay put and help to shape the moves.
    """
    guide = _probits(x[:0] if guide is None else guide)
    # A costly old cut that the newer ones have overtaken need only be checked at the end.
    costly = [cut for cut in cuts[:-1] if cut.cost > _COSTLY * (cuts[-1].cost + 2e4)]
    if costly and len(cuts) > len(costly) + _OVERTAKING:
        moved, memory = _mix(x, [cut for cut in cuts if cut not in costly], rng, goal, guide)
        escaped = ~contains(costly, moved)
        if escaped.mean() < _FEW_ESCAPES:
            return np.where(escaped[:, None], x, moved), memory
    return _mix(x, cuts, rng, goal, guide)


def _probits(x: Floats) -> Floats:
    return ndtri(x.clip(1e-300, 1 - 1e-16))


def _mix(
    x: Floats, cuts: Sequence[Cut], rng: np.random.Generator, goal: float, guide: Floats
) -> tuple[Floats, float]:
    start = _probits(x)
    halves = [
        _Half(z.copy(), r) for z, r in zip(np.array_split(start, 2), rng.spawn(2), strict=True)
    ]
    order = cheapest_first([cut for cut in cuts if cut.threshold < np.inf])
    newest = [cut for cut in order if cut is cuts[-1]] or order[:1]
    each, last = newest, [cut for cut in order if cut is not newest[0]]
    moves, made, gliding = 2, 0, False
    while True:
        others = [
            np.unique(np.concatenate([half.z, guide])[:_FITTED_POINTS], axis=0)
            for half in reversed(halves)
        ]
        undone = sum(
            thread_map(
                lambda pair: pair[0].move(pair[1], gliding, each, last, moves),  # noqa: B023
                zip(halves, others, strict=True),
            )
        )
        made += moves
        now = np.concatenate([half.z for half in halves])
        memory, stuck = _memory(start, now), (now == start).all(axis=1)
        if gliding and each[0].slopes:
            # Glides leave the outputs as they were, so those must be seen to change too.
            step = len(x) // 1000 + 1
            outputs = (each[0].slopes.values(ndtr(z[::step])) for z in (start, now))
            memory = max(memory, _memory(*outputs) / 3)
        work = sum(half.work for half in halves)
        spent = made >= _MOST_MOVES or work > _MOST_WORK
        goal = max(goal, FAIRLY_MIXED * (work > _MUCH_WORK))
        if (memory < goal and stuck.mean() < 0.002) or spent:
            # Points that never moved go back exactly, clear of rounding through the probit.
            return np.where(stuck[:, None], x, ndtr(now)), memory
        # Old cuts seldom bind, so check them seldom; bring forward one that does.
        if np.sum(undone) > 0.35 * len(x):
            worst = int(np.argmax(undone / np.array([cut.cost for cut in last])))
            if last[worst].cost * moves <= _cost(last) + _cost(each) * moves / 2:
                each = [*each, last.pop(worst)]
            else:
                moves = max(1, moves // 2)
        else:
            needed = made * (np.log(goal) / np.log(np.clip(memory, 1e-3, 0.999)) - 1)
            gliding = gliding or (made > 4 and needed > _SLOW)
            growth = 1.5 if gliding and each[0].slopes else 3
            moves = int(np.clip(min(growth * moves, 1.1 * needed), max(2, made // 8), 150))
