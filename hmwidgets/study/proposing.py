"""Choose the inputs of the next wave's runs."""

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.design.first_wave import Prior, typical_length
from hmwidgets.design.outlook import MOST_RUNS, POINTS, Outlook, candidates_for
from hmwidgets.design.space_filling import candidates_needed, latin_hypercube, spread_out
from hmwidgets.errors import InputError, require_choice
from hmwidgets.match.sampler import draw
from hmwidgets.study.wave import Wave

_BY_VARIANCE = ("max-variance", "v-optimal", "d-optimal")
METHODS = ("space-filling", "random", "optimal", *_BY_VARIANCE)
DEFAULT_METHOD = "space-filling"


def fresh_points(waves: list[Wave], count: int, rng: np.random.Generator) -> Floats:
    """Return uniform points of the region that are not in the study's own sample of it.

    The sample that measures the next cut must not be where the next emulators know best.
    """
    population, cuts = waves[-1].arrays.population, [wave.cut for wave in waves]
    return draw(population, cuts, count, rng, reuse=False)


def outlook_of(wave: Wave, rng: np.random.Generator) -> Outlook:
    """Return what a wave that cut with some output, and left a region, expects of more runs."""
    return Outlook.of(wave.rule, rng.permutation(wave.arrays.population.points))


def _first_wave(
    n: int, existing: Floats, method: str, places: Floats, rng: np.random.Generator
) -> Floats:
    d = existing.shape[1]
    prior = Prior(typical_length(d), places)
    if method == "random":
        return rng.random((n, d))
    if method in _BY_VARIANCE:
        held = existing[:MOST_RUNS]
        candidates = np.concatenate([held, rng.random((candidates_for(n), d))])
        return candidates[prior.choose(method, candidates, rng.random((POINTS, d)), n, len(held))]
    if len(existing) == 0:
        return prior.warp(latin_hypercube(n, d, rng))
    candidates = prior.warp(rng.random((candidates_needed(n, d), d)))
    return candidates[spread_out(candidates, n, existing)]


def propose(
    waves: list[Wave],
    n: int,
    existing: Floats,
    method: str,
    rng: np.random.Generator,
    *,
    held: Floats | None = None,
    boundaries: Floats | None = None,
) -> Floats:
    """Return n points of the region, away from the ``existing`` runs; none if it is empty.

    ``held`` are those of the runs that no emulator has seen yet, and ``boundaries`` the places of
    any known boundaries.
    """
    require_choice("The method", method, METHODS)
    if method in ("optimal", *_BY_VARIANCE) and n > MOST_RUNS:
        raise InputError(
            f"The method {method!r} can place at most {MOST_RUNS:,} runs at a time, not {n:,}. "
            "Make smaller waves, or choose 'space-filling'."
        )
    none, d = existing[:0], existing.shape[1]
    if not waves:
        return _first_wave(n, existing, method, none if boundaries is None else boundaries, rng)
    if waves[-1].volume.value == 0:
        return none
    if method == "random":
        return fresh_points(waves, n, rng)
    if method == "space-filling" or not waves[-1].record.used:
        candidates = fresh_points(waves, candidates_needed(n, d), rng)
        return candidates[spread_out(candidates, n, existing[-3000:])]
    fixed = none if held is None else held[-MOST_RUNS:]
    candidates = np.concatenate([fixed, fresh_points(waves, candidates_for(n), rng)])
    return candidates[outlook_of(waves[-1], rng).choose(method, candidates, n, len(fixed), rng)]
