"""Where known boundaries lie: in the user's units, and on the unit cube."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.emulate.boundary_geometry import clash
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, require_choice, suggestion
from hmwidgets.problem.inputs import Inputs

MOST_BOUNDARIES = 8

Where = Mapping[str, float]
"""The value of each input that a boundary fixes."""


def label(where: Where) -> str:
    """Return a boundary's name in messages."""
    return ", ".join(f"{name} = {value:g}" for name, value in where.items())


def places_of(wheres: Sequence[Where], inputs: Inputs) -> Floats:
    """Return the boundaries' places on the unit cube, if they can be used together."""
    if len(wheres) > MOST_BOUNDARIES:
        raise InputError(f"There are {len(wheres)} boundaries; keep at most {MOST_BOUNDARIES}.")
    places = np.full((len(wheres), len(inputs.names)), np.nan)
    for k, where in enumerate(wheres):
        for name, value in where.items():
            start = f"The boundary {label(where)}:"
            if name not in inputs.names:
                hint = suggestion(name, inputs.names)
                raise InputError(f"{start} {name!r} is not an input that varies.{hint}")
            j = inputs.names.index(name)
            if name in inputs.levels or (name in inputs.types and value % 1):
                raise InputError(f"{start} {name!r} must be a real input, or whole in both.")
            places[k, j] = inputs.to_unit(np.full(len(inputs.names), float(value)))[j]
            if not np.isfinite(places[k, j]):
                raise InputError(
                    f"{start} the {inputs.scales[j]} scale of {name!r} never reaches {value:g}. "
                    "Give it a scale that does: sqrt reaches 0, and linear any number."
                )
        if where in wheres[:k]:
            raise InputError(
                f"The boundary {label(where)} is given twice. Let one function give all outputs."
            )
    if pair := clash(places):
        first, second = (label(wheres[k]) for k in pair)
        raise InputError(
            f"The boundaries {first} and {second} share some inputs but not all of either, "
            "which has no closed form. Leave one out."
        )
    return places


def in_features(places: Floats, inputs: Inputs) -> Floats:
    """Return places as emulators see them: the indicators of categories are free."""
    extra = inputs.grid.features(places[:0]).shape[1] - places.shape[1]
    return np.pad(places, ((0, 0), (0, extra)), constant_values=np.nan)


def points_table(x: Floats, wheres: Sequence[Where], inputs: Inputs) -> pd.DataFrame:
    """Return points in the user's units, even outside the ranges, and exactly on boundaries."""
    values = inputs.numbers_at(x, clip=False)
    for where, place in zip(wheres, places_of(wheres, inputs), strict=True):
        for name, value in where.items():
            j = inputs.names.index(name)
            values[x[:, j] == place[j], j] = value
    return inputs.labelled(values)


def require_process(settings: EmulatorSettings, own_emulator: bool) -> None:
    """Refuse emulators that have no correlation function for a boundary to act through."""
    if own_emulator:
        raise InputError("Known boundaries need the package's own emulators. Leave one out.")
    require_choice("With known boundaries, the model", settings.model, ("auto", "process"))
