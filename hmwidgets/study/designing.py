"""Turn a method's points into a table of runs: within the constraints, clear of failures."""

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.design.space_filling import candidates_needed, spread_out
from hmwidgets.emulate.derived import is_stochastic
from hmwidgets.errors import require_choice, require_count
from hmwidgets.match.sampler import draw
from hmwidgets.study import proposing
from hmwidgets.study.barriers import allowed_region
from hmwidgets.study.definition import Definition
from hmwidgets.study.run_store import SEED
from hmwidgets.study.wave import Wave

MOST_PROPOSED = 100_000
_EXPLORING = 0.05  # of the points expected to fail, this share is still tried


def _replicates(n: int, d: int, waves: list[Wave], seeded: bool) -> int:
    """Return the runs to make at each input: up to 25 if they differ, as far as n allows."""
    if not (is_stochastic(waves[-1].arrays.emulators) if waves else seeded):
        return 1
    return int(np.clip(n // (10 * d + 10), 2 if n >= 16 else 1, 25))


def _points(
    definition: Definition,
    waves: list[Wave],
    n: int,
    existing: Floats,
    held: Floats,
    method: str,
    rng: np.random.Generator,
) -> Floats:
    if definition.constraints and not waves:
        require_choice("The method", method, proposing.METHODS)
        count = n if method == "random" else candidates_needed(n, existing.shape[1])
        candidates = draw(*allowed_region(definition), count, rng, reuse=False)
        return candidates[spread_out(candidates, n, existing)]
    knowing = {"held": held, "boundaries": definition.places}
    model = waves[-1].failure_model if waves and waves[-1].volume.value else None
    if model is None or waves[-1].judgements.failures == "ignore":
        return proposing.propose(waves, n, existing, method, rng, **knowing)
    works = 1 - (1 - _EXPLORING) * model.chance(waves[-1].arrays.population.points).mean()
    x = proposing.propose(waves, int(np.ceil(n / works)), existing, method, rng, **knowing)
    risk = rng.random(len(x)) / (1 - (1 - _EXPLORING) * model.chance(x))
    return x[np.sort(np.argsort(risk)[:n])]


def design(
    definition: Definition,
    waves: list[Wave],
    known: pd.DataFrame,
    held: int,
    n: int,
    rng: np.random.Generator,
    *,
    method: str | None,
    replicates: int | None,
    seeded: bool,
) -> pd.DataFrame:
    """Return n runs, away from those ``known``, of which the last ``held`` are in no wave yet.

    Replicates come with a seed each.
    There are fewer if the region is empty, or holds only so many whole-number inputs not yet run.
    """
    require_count("The number of runs", n, 1, MOST_PROPOSED)
    inputs, method = definition.inputs, method or proposing.DEFAULT_METHOD
    if replicates is None:
        replicates = _replicates(n, len(inputs.names), waves, seeded)
    require_count("The number of replicates", replicates, 1, n)
    existing = inputs.to_unit(inputs.numbers_of(known))
    existing, waiting = (
        np.unique(x[np.isfinite(x).all(axis=1)], axis=0)
        for x in (existing, existing[len(existing) - held :])
    )
    count = -(-n // replicates)
    x = _points(definition, waves, count, existing, waiting, method, rng)
    if len(inputs.types) == len(inputs.names) and replicates == 1:
        spare = _points(
            definition, waves, min(10 * n, MOST_PROPOSED), existing, waiting, "random", rng
        )
        rounded = inputs.to_unit(inputs.numbers_at(np.vstack([x, spare])))
        table = pd.DataFrame(np.vstack([existing, rounded])).drop_duplicates()
        x = table.to_numpy()[len(existing) :]
    runs = inputs.from_unit(np.repeat(x, replicates, axis=0)[:n])
    if replicates > 1:
        runs[SEED] = rng.integers(2**31 - MOST_PROPOSED) + np.arange(len(runs))
    return runs
