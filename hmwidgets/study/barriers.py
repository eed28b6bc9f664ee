"""Cuts that need no emulator of an output: constraints, and where the simulator fails."""

import numpy as np

from hmwidgets.emulate.failure import FailureModel
from hmwidgets.errors import InputError, listed
from hmwidgets.match.region import Cut
from hmwidgets.match.sampler import Population, descend
from hmwidgets.problem.condition import Condition
from hmwidgets.study.definition import Definition

FAILURES = "simulator failures"
_SURE_TO_FAIL = 0.9


def constraint_cuts(definition: Definition) -> dict[str, Cut]:
    """Return a cut for each constraint, by its text."""
    inputs = definition.inputs

    def cut(condition: Condition) -> Cut:
        return Cut(lambda x: condition.excess(inputs.from_unit(x)), 0.0)

    return {condition.text: cut(condition) for condition in definition.conditions}


def barriers(
    definition: Definition, number: int, failures: str, model: FailureModel | None
) -> dict[str, Cut]:
    """Return what wave ``number`` cuts before its rule does, by name."""
    cuts = constraint_cuts(definition) if number == 1 else {}
    if failures == "rule-out" and model:
        cuts[FAILURES] = Cut(model.chance, _SURE_TO_FAIL)
    return cuts


def within(
    population: Population, older: list[Cut], cuts: list[Cut], rng: np.random.Generator
) -> Population:
    """Return a sample of what ``cuts`` leave of the region that ``population`` samples."""
    for k, cut in enumerate(cuts):
        if size := len(population.points):
            descent = descend(population, [*older, *cuts[:k]], cut, size, rng)
            population = descent.population if descent.reached else descent.population.emptied()
    return population


def allowed_region(definition: Definition) -> tuple[Population, list[Cut]]:
    """Return a sample of the inputs that meet the constraints, and the cuts that bound them."""
    rng, cuts = np.random.default_rng(definition.seed), list(constraint_cuts(definition).values())
    box = Population.of_cube(8192, len(definition.inputs.names), rng)
    population = within(box, [], cuts, rng)
    if len(population.points) == 0:
        raise InputError(
            f"No input within the ranges meets {listed(definition.constraints)}. A constraint must "
            "leave some room: for an equality, let the simulator work one input out from the rest."
        )
    return population, cuts
