"""Keep a study's waves in step with its definition and its runs."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import pandas as pd

from hmwidgets.emulate.custom import NOT_SUPPLIED
from hmwidgets.errors import InputError
from hmwidgets.match.region import depth
from hmwidgets.progress import progress
from hmwidgets.study.closing import Closing
from hmwidgets.study.definition import Definition
from hmwidgets.study.folder import Folder, count_current
from hmwidgets.study.run_arrays import RunArrays
from hmwidgets.study.run_store import RunStore
from hmwidgets.study.status import waiting_files
from hmwidgets.study.wave import Wave
from hmwidgets.threads import single_threaded_blas

Plan = list[tuple[dict[str, str], dict[str, Any]]]
"""For each wave, its run files and its own judgements."""


class History:
    """The definition, waves and runs of one folder."""

    def __init__(self, folder: Folder, supplied: dict[str, Any]) -> None:
        self.folder, self.supplied, self.store = folder, supplied, RunStore(folder.path, ())
        self.waves: list[Wave] = []
        self.load()

    def load(self) -> None:
        """Read the folder again, keeping what is already loaded of unchanged waves."""
        self.definition = replace(self.folder.read_definition(), supplied=self.supplied)
        if self.store.categories != set(categories := self.definition.inputs.levels):
            self.store = RunStore(self.folder.path, categories)
        loaded = {wave.number: wave for wave in self.waves}
        self.waves = [
            loaded[r.number]
            if r.number in loaded and loaded[r.number].record == r
            else Wave(r, self.definition, self.folder)
            for r in self.folder.read_records()
        ]

    @property
    def plan(self) -> Plan:
        return [(wave.record.run_files, wave.record.overrides) for wave in self.waves]

    def waiting_files(self) -> dict[str, str]:
        return waiting_files(self.store, [wave.record for wave in self.waves])

    def waiting(self) -> pd.DataFrame:
        """Return the stored runs that no wave has taken."""
        return self.store.read(self.waiting_files())

    def tables(self) -> list[pd.DataFrame]:
        """Return each wave's runs."""
        return [self.store.read(files) for files, _ in self.plan]

    def check(
        self, definition: Definition, extra: list[tuple[pd.DataFrame, dict[str, Any]]]
    ) -> None:
        """Refuse, before anything is written, a definition or new wave that could not be closed."""
        tables = self.tables() + [table for table, _ in extra]
        overrides = [own for _, own in self.plan] + [own for _, own in extra]
        if tables:
            runs, names = RunArrays.of(tables, definition), definition.targets.names
            for number, own in enumerate(overrides, 1):
                counted = definition.judged(own).counted(definition.targets)
                if number in (1, len(tables)):
                    runs.emulable(number, [names[k] for k in counted])

    def bring_up_to_date(self) -> None:
        """Work out again each wave that no longer follows from the definition."""

        def current() -> int:
            return count_current(self.definition, [wave.record for wave in self.waves])

        if current() < len(self.waves):
            with self.folder.writing():
                self.load()
                self._replay(self.plan, current())

    def close_wave(self, overrides: dict[str, Any], executor: Executor | None) -> Wave:
        """Make a wave of the waiting runs.

        If one of them matches but an earlier joint cut rules it out, that cut was too deep. It
        and the waves after it are made again, knowing of the match.
        """
        plan = [*self.plan, (self.waiting_files(), overrides)]
        runs = RunArrays.of([*self.tables(), self.waiting()], self.definition)
        start = len(self.waves)
        for k, wave in enumerate(self.waves):
            if wave.judgements.rule == "joint":
                new = runs.matching(self.definition, wave.judgements) & (runs.wave == len(plan))
                lost = runs.x[new][~wave.cut.keeps(runs.x[new])]
                if (depth([w.cut for w in self.waves[:k]], lost) == k).any():
                    start = k
                    break
        self._replay(plan, start, runs, executor)
        return self.waves[-1]

    def _replay(
        self,
        plan: Plan,
        start: int,
        runs: RunArrays | None = None,
        executor: Executor | None = None,
    ) -> None:
        if start == len(plan):
            return
        if self.definition.own_emulator and "emulator" not in self.supplied:
            raise InputError(NOT_SUPPLIED)
        runs = runs or RunArrays.of(self.tables(), self.definition)
        waves = self.waves[:start]
        with single_threaded_blas(), progress("Closing waves", len(plan) - start, "wave") as bar:
            for files, overrides in plan[start:]:
                closing = Closing(
                    self.folder.path, self.definition, waves, runs, files, overrides, executor
                )
                record, arrays = closing.close()
                record = self.folder.write_wave(record, *arrays.packed())
                waves = [*waves, Wave(record, self.definition, self.folder)]
                bar.update()
        self.waves = waves
