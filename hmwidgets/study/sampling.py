"""Sample a region that the user defines by a function, with no study."""

from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_count
from hmwidgets.match.region import Cut
from hmwidgets.match.sampler import Population, descend, draw, population_size
from hmwidgets.match.volume import Volume
from hmwidgets.problem.inputs import MOST_INPUTS
from hmwidgets.threads import single_threaded_blas


class Region(NamedTuple):
    """Uniform points, the volume, and the points' correlation with their ancestors (0 is best)."""

    points: Floats
    volume: Volume
    memory: float


def sample_region(
    f: Callable[[Floats], ArrayLike],
    lower: ArrayLike,
    upper: ArrayLike,
    n: int = 1000,
    cutoff: float = 3.0,
    seed: int | None = None,
) -> Region:
    """Return n distinct points uniform on f <= cutoff within a box; none if there is no such point.

    ``f`` maps an (m, d) array to m values, and NaN counts as outside. The search follows f
    downhill, so it finds a tiny region only if f falls towards it.
    """
    low, high = (np.atleast_1d(np.asarray(edge, float)) for edge in (lower, upper))
    if low.shape != high.shape or low.ndim != 1:
        raise InputError(f"lower has shape {low.shape} and upper {high.shape}; give one per input.")
    if not np.isfinite([*low, *high, cutoff]).all() or (low >= high).any():
        raise InputError("lower must be below upper for every input, and all must be finite.")
    require_count("The number of inputs", len(low), 1, MOST_INPUTS)
    require_count("The number of points", n, 1, 10_000_000)
    one_at_a_time = Lock()  # f need not be safe in threads

    def score(x: Floats) -> Floats:
        with one_at_a_time:
            values = np.array(f(low + x * (high - low)), float)
        if values.size != len(x):
            raise InputError(
                f"f gave shape {values.shape} for {len(x)} points; give one value each."
            )
        return np.where(np.isnan(values), np.inf, values).ravel()

    rng, cut = np.random.default_rng(seed), Cut(score, cutoff)
    size = population_size(len(low), 3e5)
    with single_threaded_blas():
        descent = descend(Population.of_cube(size, len(low), rng), [], cut, size, rng)
        if not descent.reached:
            return Region(np.empty((0, len(low))), descent.population.emptied().volume, 0.0)
        population = descent.population
        x = draw(population, [cut], n, rng, reuse=True)
    return Region(low + x * (high - low), population.volume, population.memory)
