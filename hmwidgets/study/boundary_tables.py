"""A study's known boundaries, kept as tables of their functions' values so that it needs no code.

Before each wave a function is tabulated where the region projects onto its boundary. An emulator of
the tables then stands in for it, and that emulator's error is added to the output's.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.design.space_filling import candidates_needed, spread_out
from hmwidgets.emulate.assembly import FEWEST_RUNS, Fitted
from hmwidgets.emulate.boundary_checks import Known
from hmwidgets.emulate.boundary_fit import adjust
from hmwidgets.emulate.boundary_geometry import Geometry, project
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.protocol import Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.runs import outputs_in
from hmwidgets.problem.table import Table
from hmwidgets.problem.table_file import to_csv
from hmwidgets.study.boundaries import Boundary, evaluate, exactly_known, objection_text
from hmwidgets.study.boundary_places import in_features, label, places_of, points_table
from hmwidgets.study.definition import Definition, fingerprint
from hmwidgets.study.folder import reading, write_whole
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.wave import Wave

Entry = dict[str, Any]
"""A boundary in study.toml: ``where`` it is, and the name of its ``tables``."""


def _file(entry: Entry, wave: int) -> str:
    # study.toml may come from anyone, so its text is never used as a path.
    return f"boundaries/{fingerprint(entry['tables'])[:8]}-wave-{wave:02d}.csv"


def _spread_over(places: Floats, k: int, x: Floats) -> Floats:
    """Return the points moved onto boundary k, and a third of them on to where it meets others."""
    fixed, meetings = np.isfinite(places[k]), Geometry(places).projections[1]
    on_it = (meetings[:, fixed] == places[k, fixed]).all(axis=1)
    inner = meetings[on_it & np.isfinite(meetings[:, ~fixed]).any(axis=1)]
    targets = np.tile(places[k], (len(x), 1))
    if len(inner):
        targets[: len(x) // 3] = np.resize(inner, (len(x) // 3, x.shape[1]))
    return project(x, targets)


def _tabulate(
    boundaries: list[Boundary], inputs: Inputs, names: list[str], sample: Floats
) -> list[str]:
    """Return, as CSV, each function's values at evenly spread projections of the sample."""
    wheres, d = [boundary.where for boundary in boundaries], len(inputs.names)
    places, count, tables = places_of(wheres, inputs), int(np.clip(40 * d, 100, 300)), []
    for k, boundary in enumerate(boundaries):
        x = _spread_over(places, k, inputs.grid.snap(sample[: candidates_needed(count, d)]))
        x = np.unique(x, axis=0)
        points = points_table(x[spread_out(x, min(count, len(x)), x[:0])], wheres, inputs)
        values = evaluate(boundary, points, names).drop(columns=points.columns, errors="ignore")
        tables.append(to_csv(points.join(values)))
    return tables


def attach(definition: Definition, boundaries: list[Boundary]) -> tuple[Definition, dict[str, str]]:
    """Check boundaries. Return the definition with them, and files of their values over the box."""
    inputs, targets = definition.inputs, definition.targets.names
    exactly_known(boundaries, inputs, targets)
    box = np.random.default_rng(0).random((4000, len(inputs.names)))
    tables = _tabulate(boundaries, inputs, targets, box)
    entries = [
        {"where": boundary.where, "tables": fingerprint(table)}
        for boundary, table in zip(boundaries, tables, strict=True)
    ]
    files = {_file(entry, 1): table for entry, table in zip(entries, tables, strict=True)}
    return replace(definition, boundaries=entries), files


def save(study: Path, files: dict[str, str]) -> None:
    """Write tables into the study's folder."""
    for name, table in files.items():
        write_whole(study / name, table)


def _read(path: Path, inputs: Inputs, names: list[str]) -> tuple[Floats, pd.DataFrame]:
    """Return a table's points on the unit cube, and those of ``names`` that it gives."""
    with reading(path):
        table = Table.read(path, "boundary", inputs.names)
        given = [name for name in names if name in table.cells]
        values = pd.DataFrame(outputs_in(table, given), columns=given)
        return inputs.to_unit(inputs.values_in(table)), values


def refresh(study: Path, definition: Definition, waves: list[Wave]) -> None:
    """Tabulate the functions for the wave to come, if the study was given them."""
    boundaries, entries = definition.supplied.get("boundaries"), definition.boundaries
    if not boundaries or not waves or waves[-1].volume.value == 0:
        return
    inputs, names, wheres = definition.inputs, definition.targets.names, definition.wheres
    if [boundary.where for boundary in boundaries] != wheres:
        raise InputError(
            f"The study's boundaries are [{listed(map(label, wheres))}]. Give those, in order, "
            "or change them with update(boundaries=...)."
        )
    for boundary, entry in zip(boundaries, entries, strict=True):
        x, saved = _read(study / _file(entry, 1), inputs, names)
        now = evaluate(boundary, points_table(x, wheres, inputs), names).reindex_like(saved)
        if not np.allclose(now, saved, 1e-6, 1e-6 * np.ptp(saved.to_numpy(), axis=0)):
            raise InputError(
                f"The function of the boundary {label(boundary.where)} no longer gives the values "
                "that the study has. Give the old one, or call update(boundaries=...)."
            )
    sample = np.random.default_rng(len(waves)).permutation(waves[-1].arrays.population.points)
    for entry, table in zip(entries, _tabulate(boundaries, inputs, names, sample), strict=True):
        write_whole(study / _file(entry, len(waves) + 1), table)


def _stand_in(paths: Sequence[Path], place: Floats, inputs: Inputs, names: list[str]) -> Known:
    points, tables = zip(*(_read(path, inputs, names) for path in paths), strict=True)
    values, x = pd.concat(tables)[tables[0].columns], inputs.grid.features(np.concatenate(points))
    age = np.repeat(np.arange(len(paths)), [len(table) for table in tables])
    training = Training(x, values.to_numpy(), age, age == age[-1], age == age[-1])
    outputs = np.flatnonzero(np.isin(names, values.columns))
    if len(outputs) == 0 or training.distinct().min() < FEWEST_RUNS:
        raise InputError("it gives none of the emulated outputs at three or more points")
    settings = EmulatorSettings(model="process")
    return Known(place, outputs, fit(training, settings, np.random.default_rng(0)).emulators)


def adjust_wave(
    study: Path,
    definition: Definition,
    number: int,
    judgements: Judgements,
    fitted: Fitted,
    training: Training,
    names: list[str],
) -> tuple[Fitted, list[str]]:
    """Adjust a wave's emulators by the boundaries' tables so far, and note what was left out."""
    inputs, known, wheres, notes = definition.inputs, [], [], []
    places = in_features(definition.places, inputs)
    for entry, place in zip(definition.boundaries, places, strict=True):
        first, *later = (study / _file(entry, wave) for wave in range(1, number + 1))
        name = label(entry["where"])
        try:
            known.append(_stand_in([first, *filter(Path.exists, later)], place, inputs, names))
            wheres.append(entry["where"])
        except InputError as error:
            notes.append(f"The boundary {name} was not used: {error}")
        if later and not later[-1].exists():
            notes.append(
                f"The boundary {name} was known only from earlier waves' tables. For values near "
                "the region, give its function again: Study.open(folder, boundaries=[...])."
            )
    if known:
        settings = replace(EmulatorSettings.read(judgements.emulator), model="process")
        fitted, objections = adjust(fitted, training, settings, known)
        notes += [objection_text(objection, wheres, names) for objection in objections]
    return fitted, notes
