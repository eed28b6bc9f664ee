"""A finished wave: its emulators, its cut and its sample, loaded when first needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.failure import FailureModel
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.emulate.storage import pack, unpack
from hmwidgets.match.region import Cut, all_of
from hmwidgets.match.rules import Joint, Multivariate, Rule, Textbook, cut_by, implausibility
from hmwidgets.match.sampler import Population, Shell
from hmwidgets.match.volume import Volume
from hmwidgets.problem.goals import Goals
from hmwidgets.study.advice import summary
from hmwidgets.study.barriers import barriers
from hmwidgets.study.definition import Definition
from hmwidgets.study.folder import Folder, reading
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.record import WaveRecord


def positions(names: list[str], among: list[str]) -> Ints:
    """Return where each of ``names`` stands."""
    return pd.Index(among).get_indexer(pd.Index(names))


def make_rule(
    judgements: Judgements, emulators: EmulatorSet, goals: Goals, independence: Floats
) -> Rule:
    """Return the rule that ``judgements`` name, for these outputs."""
    if judgements.rule == "joint":
        return Joint(emulators, goals, independence)
    if judgements.rule == "multivariate":
        return Multivariate(emulators, goals, (judgements.cutoffs.get("max"),))
    return Textbook(emulators, goals, judgements.order_cutoffs, judgements.rule == "credible")


def keep_all() -> Cut:
    """Return the cut of a wave that had no output fit to cut with."""
    return Cut(lambda x: np.zeros(len(x)), np.inf)


@dataclass(frozen=True)
class WaveArrays:
    """The bulky part of a wave. ``checked`` holds the outputs of the runs that were held out."""

    emulators: EmulatorSet
    population: Population
    shells: list[Shell]
    checked: Floats
    held_out: Prediction

    def packed(self) -> tuple[Any, dict[str, Floats]]:
        """Return the emulators' layout and all arrays."""
        population = self.population
        shells = [shell for shell in self.shells if len(shell.points)]
        arrays = {
            "sample": population.points,
            "log_volume": np.array(population.log_volume),
            "deviations": population.deviations,
            "shell_volumes": np.array([shell.volume for shell in shells]),
            "checked": self.checked,
            "held_out": np.stack(self.held_out),
        } | {f"shell_{k}": shell.points for k, shell in enumerate(shells)}
        return pack(self.emulators, arrays), arrays

    @classmethod
    def unpacked(
        cls, layout: Any, arrays: dict[str, Floats], memory: float, supplied: dict[str, Any]
    ) -> WaveArrays:
        """Undo ``packed``."""
        return cls(
            unpack(layout, arrays, supplied),
            Population(arrays["sample"], float(arrays["log_volume"]), arrays["deviations"], memory),
            [Shell(arrays[f"shell_{k}"], v) for k, v in enumerate(arrays["shell_volumes"])],
            arrays["checked"],
            Prediction(*arrays["held_out"]),
        )


class Wave:
    """One wave of a study. Printed, it says in words what it found."""

    def __init__(self, record: WaveRecord, definition: Definition, folder: Folder) -> None:
        self.record, self._definition, self._folder = record, definition, folder
        self.number, self.runs, self.failed = record.number, record.runs, record.failed
        self.volume = Volume(record.volume, record.volume_lower, record.volume_upper)
        self.judgements = Judgements(**record.judgements)
        self._judged_runs = np.empty((0, len(definition.inputs.names))), np.empty(0, bool)

    def __repr__(self) -> str:
        return "\n".join(summary(self.record))

    @property
    def diagnostics(self) -> pd.DataFrame:
        """A row per output: its emulator, held-out error and coverage, verdict and reason."""
        table = pd.DataFrame(self.record.checks, pd.Index(self.record.outputs, name="output"))
        return table.assign(used=table.index.isin(self.record.used))

    def implausibility_check(self) -> pd.DataFrame:
        """Return the held-out runs' implausibility by simulator and by emulator (section 3.5.1).

        An emulator that often gives over 3 where the simulator does not would lose matches.
        """
        used = self.record.used
        columns, goals = positions(used, self.record.outputs), self.goals_of(used)
        latent = Prediction(*(part[:, columns] for part in self.arrays.held_out))
        runs = self.arrays.checked[:, columns]
        both = {
            "simulator": implausibility(goals, Prediction(runs, np.full(runs.shape, 1e-300))),
            "emulator": implausibility(goals, self.emulators_of(used).unwarp(latent)),
        }
        return pd.concat({k: pd.DataFrame(v, columns=used) for k, v in both.items()}, axis=1)

    @cached_property
    def arrays(self) -> WaveArrays:
        layout, arrays = self._folder.read_arrays(self.record)
        with reading(self._folder.wave_path(self.number)):
            return WaveArrays.unpacked(
                layout, arrays, self.record.memory, self._definition.supplied
            )

    def emulators_of(self, names: list[str]) -> EmulatorSet:
        """Return the emulators of these outputs."""
        return self.arrays.emulators.select(positions(names, self.record.outputs))

    def goals_of(self, names: list[str]) -> Goals:
        """Return the goals of these targets."""
        targets = self._definition.targets
        return targets.goals.select(positions(names, targets.names))

    @cached_property
    def rule(self) -> Rule:
        used, independence = self.record.used, np.array(self.record.independence)
        return make_rule(
            self.judgements, self.emulators_of(used), self.goals_of(used), independence
        )

    @property
    def failure_model(self) -> FailureModel | None:
        return FailureModel(**self.record.failure_model) if self.record.failure_model else None

    @cached_property
    def barriers(self) -> dict[str, Cut]:
        """The cuts made before the rule's, by name."""
        return barriers(self._definition, self.number, self.judgements.failures, self.failure_model)

    @cached_property
    def cut(self) -> Cut:
        own = cut_by(self.rule, float(self.record.threshold)) if self.record.used else keep_all()
        return all_of([*self.barriers.values(), own])

    def keeps_runs(self, x: Floats) -> Mask:
        """Return which runs pass the cut. Runs accumulate, so only the new ones are judged."""
        known, kept = self._judged_runs
        if not np.array_equal(x[: len(known)], known):
            kept = kept[:0]
        self._judged_runs = x, np.append(kept, self.cut.keeps(x[len(kept) :]))
        return self._judged_runs[1]
