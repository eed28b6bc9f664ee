"""What is known of a finished wave without loading its arrays: the contents of wave.json."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WaveRecord:
    """The figures of one wave. docs/study-folder.md describes each."""

    number: int
    basis: str
    arrays: str
    run_files: dict[str, str]
    overrides: dict[str, Any]
    judgements: dict[str, Any]
    version: str

    runs: int
    failed: int
    outside_ranges: int
    matches: int

    outputs: list[str]
    checks: list[dict[str, Any]]
    used: list[str]
    independence: list[float]
    threshold: float | str
    failure_model: dict[str, Any]

    volume: float
    volume_lower: float
    volume_upper: float
    kept: float
    memory: float
    expected_loss: float | None
    known_matches: int
    matches_missed: int
    matches_ruled_out: int
    blame: dict[str, float]
    emulator_error: dict[str, float]
    conflicts: dict[str, float]
    notes: list[str]
    held_back: bool = False
    unused: int = 0
