"""Gradients of the processes behind a set of emulators."""

from dataclasses import dataclass

import numpy as np

from hmwidgets.arrays import Floats, Ints
from hmwidgets.emulate.derived import Basis
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.process import Process
from hmwidgets.problem.grid import Grid


@dataclass(frozen=True)
class Slopes:
    """The latent means of q processes at n points of the unit cube."""

    processes: list[Process]
    grid: Grid

    def values(self, x: Floats) -> Floats:
        """Return the means, shape (n, q)."""
        return np.hstack(
            [process.predict(self.grid.features(x)).mean for process in self.processes]
        )

    def gradients(self, x: Floats) -> Floats:
        """Return their gradients, shape (n, q, d)."""
        features = self.grid.features(x)
        return np.stack([p.gradient(features)[:, : x.shape[1]] for p in self.processes], axis=1)

    def select(self, columns: Ints) -> Slopes:
        """Return the slopes of some of the processes."""
        return Slopes([self.processes[j] for j in columns], self.grid)


def _processes(emulators: EmulatorSet) -> list[Process]:
    found = []
    for k in sorted({output.member for output in emulators.outputs}):
        member = emulators.members[k]
        if isinstance(member, Basis):
            found += _processes(member.scores)
        elif type(member) is Process and member.kernel != "power-exponential":
            found.append(member)
    return found


def slopes_of(emulators: EmulatorSet) -> Slopes | None:
    """Return the slopes of the set's processes, if it has any."""
    processes = _processes(emulators)

    return Slopes(processes, emulators.grid) if processes else None
