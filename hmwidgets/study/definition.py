"""What a study is asked: its inputs, targets, judgements, simulator and seed, as in study.toml."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed, require_choice, require_count
from hmwidgets.problem.condition import Condition
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.targets import Targets
from hmwidgets.study.boundary_places import Where, places_of, require_process
from hmwidgets.study.judgements import Judgements

FORMAT = 1


def fingerprint(data: Any) -> str:
    """Return a short hash of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _filled_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    rows = table.to_dict("records")
    return [{k: v for k, v in row.items() if pd.notna(v) and v != ""} for row in rows]


@dataclass(frozen=True)
class Definition:
    """``judgements`` holds only those that differ from the defaults or were stated.

    ``supplied`` holds the user's code that emulators need. It is given on opening, never saved.
    """

    inputs: Inputs
    targets: Targets
    seed: int
    judgements: dict[str, Any]
    simulator: dict[str, Any]
    constraints: list[str] = field(default_factory=list)
    own_emulator: bool = False
    boundaries: list[dict[str, Any]] = field(default_factory=list)
    supplied: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("The seed", self.seed, 0, 2**63 - 1)
        if both := set(self.inputs.all_names) & set(self.targets.names):
            raise InputError(
                f"{listed(sorted(both))} names both an input and a target. Rename one."
            )
        self.judged({}).counted(self.targets)
        if len(self.places):
            require_process(EmulatorSettings.read(self.judged({}).emulator), self.own_emulator)
        levels = [label for labels in self.inputs.levels.values() for label in labels]
        for condition in self.conditions:
            condition.excess(self.inputs.from_unit(np.zeros((1, len(self.inputs.names)))))
            for label in condition.labels:
                require_choice(f"The level in the constraint {condition.text!r}", label, levels)

    @cached_property
    def conditions(self) -> list[Condition]:
        return [Condition.read(text, self.inputs.all_names) for text in self.constraints]

    @property
    def wheres(self) -> list[Where]:
        return [entry["where"] for entry in self.boundaries]

    @property
    def places(self) -> Floats:
        """Where the known boundaries lie on the unit cube."""
        return places_of(self.wheres, self.inputs)

    def judged(self, overrides: dict[str, Any]) -> Judgements:
        """Return the study's judgements, with one wave's own in their place."""
        # Cutoffs belong to the rule that they were given with.
        inherited = {
            k: v for k, v in self.judgements.items() if k != "cutoffs" or "rule" not in overrides
        }
        return Judgements(**inherited | overrides)

    def basis(self) -> str:
        """Return a hash of all here that a wave's result depends on."""
        inputs, targets = self.inputs, self.targets
        numbers = [inputs.lower, inputs.upper, targets.value, targets.sd, targets.side]
        numbers += (targets.discrepancy_sd, targets.cutoff, *(targets.correlations or ()))
        labels: list[Any] = [inputs.names, inputs.scales, inputs.types, inputs.levels, inputs.fixed]
        labels += [targets.names, targets.datasets, self.constraints, self.own_emulator]
        labels += self.boundaries
        return fingerprint([[a.tolist() for a in numbers], labels, self.judgements, int(self.seed)])

    def document(self) -> dict[str, Any]:
        """Return the contents of study.toml."""
        return {
            "format": FORMAT,
            "seed": int(self.seed),
            "constraints": self.constraints,
            "own_emulator": self.own_emulator,
            "inputs": _filled_rows(self.inputs.table()),
            "targets": _filled_rows(self.targets.table()),
            "judgements": self.judgements,
            "simulator": self.simulator,
            "boundaries": self.boundaries,
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Definition:
        """Undo ``document``."""
        if document["format"] > FORMAT:
            raise InputError(
                f"its format is {document['format']}, newer than this version's {FORMAT}. "
                "Upgrade hmwidgets to open it."
            )
        return cls(
            Inputs.read(document["inputs"]),
            Targets.read(document["targets"]),
            document["seed"],
            Judgements.plain(document.get("judgements", {})),
            document.get("simulator", {}),
            document.get("constraints", []),
            document.get("own_emulator", False),
            document.get("boundaries", []),
        )
