"""Where a study stands, from its small files alone."""

from pathlib import Path
from typing import Any

from hmwidgets.study.advice import summary
from hmwidgets.study.definition import Definition
from hmwidgets.study.folder import Folder, count_current
from hmwidgets.study.record import WaveRecord
from hmwidgets.study.run_store import RunStore

_FIGURES = (
    *("number", "runs", "failed", "matches", "volume", "volume_lower", "volume_upper"),
    *("kept", "expected_loss"),
)


def waiting_files(store: RunStore, records: list[WaveRecord]) -> dict[str, str]:
    """Return the run files that no wave has taken, with their hashes."""
    taken = {name for record in records for name in record.run_files}
    return store.hashes(name for name in store.names() if name not in taken)


def status(folder: Folder, definition: Definition, records: list[WaveRecord]) -> dict[str, Any]:
    """Return the figures of each wave, the runs that wait for the next, and advice in words."""
    store = RunStore(folder.path, definition.inputs.levels)
    waves = [{name: getattr(record, name) for name in _FIGURES} for record in records]
    return {
        "inputs": definition.inputs.names,
        "targets": definition.targets.names,
        "waves": [
            wave | {"rule": r.judgements["rule"]} for wave, r in zip(waves, records, strict=True)
        ],
        "held_runs": len(store.read(waiting_files(store, records))),
        "summary": summary(records[-1]) if records else ["No wave yet. Propose runs, or add some."],
    }


def saved_status(path: Path) -> dict[str, Any] | None:
    """Return the status without loading any numerics, or None if the waves are out of date."""
    folder = Folder(path)
    definition, records = folder.read_definition(), folder.read_records()
    current = count_current(definition, records) == len(records)
    return status(folder, definition, records) if current else None
