"""What a simulator is asked, and what comes back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np


class Job(NamedTuple):
    """One run to make. ``folder`` is its own, and is made only if the simulator needs one."""

    inputs: dict[str, Any]
    seed: int
    folder: Path


class Outcome(NamedTuple):
    """A run's outputs, or why there are none."""

    outputs: dict[str, float]
    error: str = ""


class Simulator(Protocol):
    """Makes runs. A run that fails is an outcome like any other, not an exception."""

    @property
    def batch(self) -> int:
        """How many runs one call should be given."""

    @property
    def seeded(self) -> bool:
        """Whether it asks for a seed, and so is taken to be stochastic."""

    def __call__(self, jobs: list[Job]) -> list[Outcome]:
        """Return an outcome for each job."""


def outcome_of(result: Any) -> Outcome:
    """Read what a simulator returned. An array of values becomes name[0], name[1] and so on."""
    if not hasattr(result, "items"):
        return Outcome({}, f"it gave a {type(result).__name__}, not a dict of name: value")
    outputs: dict[str, float] = {}
    for name, value in dict(result.items()).items():
        if isinstance(value, Mapping):
            continue
        try:
            values = np.asarray(np.nan if value is None else value, float).ravel()
        except TypeError, ValueError:
            continue  # a label, not an output
        name = " ".join(str(name).splitlines()).strip()
        names = [name] if len(values) == 1 else [f"{name}[{k}]" for k in range(len(values))]
        outputs.update(zip(names, values.tolist(), strict=True))
    return Outcome(outputs, "" if outputs else "it gave no numbers")
