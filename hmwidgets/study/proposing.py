"""Choose the inputs of the next wave's runs."""

import numpy as np

from hmwidgets.arrays import Floats
from hmwidgets.design.space_filling import candidates_needed, latin_hypercube, spread_out
from hmwidgets.errors import require_choice
from hmwidgets.match.sampler import draw
from hmwidgets.study.wave import Wave

METHODS = ("space-filling", "random")
DEFAULT_METHOD = "space-filling"


def propose(
    waves: list[Wave], n: int, existing: Floats, method: str, rng: np.random.Generator
) -> Floats:
    """Return n points of the region, away from the ``existing`` runs; none if it is empty."""
    require_choice("The method", method, METHODS)
    d = existing.shape[1]
    if not waves:
        if method == "random":
            return rng.random((n, d))
        if len(existing) == 0:
            return latin_hypercube(n, d, rng)
        candidates = rng.random((candidates_needed(n, d), d))
        return candidates[spread_out(candidates, n, existing)]
    if waves[-1].volume.value == 0:
        return np.empty((0, d))
    count = n if method == "random" else candidates_needed(n, d)
    # The sample that measures the next cut must not be where the next emulators know best.
    population, cuts = waves[-1].arrays.population, [wave.cut for wave in waves]
    candidates = draw(population, cuts, count, rng, reuse=False)
    if method == "random":
        return candidates
    return candidates[spread_out(candidates, n, existing[-3000:])]
