"""A history match that lives in a folder."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.emulate.custom import CustomEmulator
from hmwidgets.emulate.derived import unaimed
from hmwidgets.errors import InputError, require_count
from hmwidgets.match.sampler import draw
from hmwidgets.match.volume import Volume
from hmwidgets.problem.inputs import MOST_POINTS, Inputs
from hmwidgets.problem.runs import MOST_RUNS, read_runs
from hmwidgets.problem.table import Source
from hmwidgets.problem.targets import Targets
from hmwidgets.study import boundary_tables, designing, planning, projecting, screening, simulating
from hmwidgets.study.barriers import allowed_region
from hmwidgets.study.boundaries import Boundary, as_boundaries
from hmwidgets.study.definition import Definition
from hmwidgets.study.emulators import Emulators, Predicted
from hmwidgets.study.folder import Folder
from hmwidgets.study.history import History
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.run_store import ERROR, SEED, without_repeats
from hmwidgets.study.status import status
from hmwidgets.study.wave import Wave
lazy import hmwidgets
lazy from hmwidgets.study.experiment_sources import add_observations, study_experiments
lazy from hmwidgets.study.experiments import Experiments

SimulatorSource = Callable[..., Any] | str | None
_PROPOSING, _SAMPLING = 1, 2


def _texts(constraints: str | Sequence[str]) -> list[str]:
    return [constraints] if isinstance(constraints, str) else list(constraints)


class Study:
    """Inputs, targets, runs and waves. Make one with ``create``, and come back with ``open``."""

    def __init__(self, history: History, simulator: SimulatorSource = None) -> None:
        self._history, self._simulator = history, simulator

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        inputs: Source,
        targets: Source,
        *,
        seed: int | None = None,
        simulator: SimulatorSource = None,
        command: str | None = None,
        constraints: str | Sequence[str] = (),
        boundaries: Sequence[Boundary] = (),
        **judgements: Any,
    ) -> Study:
        """Make a study in a new folder.

        ``simulator`` is a function or "MODULE:FUNCTION"; ``command`` is a template for another
        program. ``constraints`` are conditions such as "a + b <= 1". ``judgements`` are the fields
        of ``Judgements``, such as ``rule="max"``; ``emulator`` may also be the user's own.
        """
        own = callable(judgements.get("emulator"))
        supplied = {"emulator": judgements.pop("emulator")} if own else {}
        place, ranges = Folder(folder), Inputs.read(inputs)
        definition = Definition(
            ranges,
            Targets.read(targets),
            secrets.randbelow(2**31) if seed is None else seed,
            Judgements.plain(judgements),
            simulating.describe(simulator, command, ranges.all_names, place.path),
            _texts(constraints),
            own,
        )
        allowed_region(definition)
        supplied["boundaries"] = as_boundaries(boundaries)
        definition, tables = boundary_tables.attach(definition, supplied["boundaries"])
        if place.path.is_file():
            raise InputError(f"{place.path} is a file. Give a folder for the study.")
        for name in ("study.toml", "runs", "waves"):
            if (place.path / name).exists():
                raise InputError(
                    f"{place.path} already holds a study, or at least its {name}. "
                    "Open it, or choose another folder."
                )
        boundary_tables.save(place.path, tables)
        place.write_definition(definition)
        return cls(History(place, supplied), simulator if callable(simulator) else None)

    @classmethod
    def open(
        cls,
        folder: str | os.PathLike[str],
        *,
        simulator: SimulatorSource = None,
        emulator: CustomEmulator | None = None,
        boundaries: Sequence[Boundary] = (),
    ) -> Study:
        """Open a study. If its study.toml was edited, its waves are worked out again."""
        supplied = {"emulator": emulator} if emulator else {}
        history = History(Folder(folder), supplied | {"boundaries": as_boundaries(boundaries)})
        history.bring_up_to_date()
        return cls(history, simulator)

    def __repr__(self) -> str:
        return "\n".join([f"Study {self.path.name!r}", *self.status()["summary"]])

    @property
    def path(self) -> Path:
        return self._history.folder.path

    @property
    def definition(self) -> Definition:
        return self._history.definition

    @property
    def inputs(self) -> pd.DataFrame:
        return self.definition.inputs.table()

    @property
    def targets(self) -> pd.DataFrame:
        return self.definition.targets.table()

    @property
    def waves(self) -> list[Wave]:
        return list(self._history.waves)

    def waves_until(self, wave: int | None) -> list[Wave]:
        """Return the waves up to this one, or all of them. There must be at least one."""
        if not self.waves:
            raise InputError("This study has no wave yet. Add runs, or run its simulator, first.")
        if wave is not None:
            require_count("The wave", wave, 1, len(self.waves))
        return self.waves[:wave]

    def status(self) -> dict[str, Any]:
        """Return each wave's figures, the number of held runs, and a summary in words."""
        return status(self._history.folder, self.definition, [w.record for w in self.waves])

    def runs(self) -> pd.DataFrame:
        """Return every run, indexed by wave. Held runs belong to the wave to come."""
        tables = dict(enumerate([*self._history.tables(), self._history.waiting()], 1))
        table = pd.concat(tables, names=["wave"]).droplevel(1)
        names = [*self.definition.inputs.all_names, *self.definition.targets.names]
        others = [name for name in table if name not in {*names, SEED, ERROR}]
        failures = [ERROR] if ERROR in table and table[ERROR].notna().any() else []
        return table.reindex(columns=names + others + failures)

    def matches(self, **which: Any) -> pd.DataFrame:
        """Return the runs that really match all targets, or ``datasets=`` or ``outputs=``."""
        runs, targets = self.runs(), self.definition.targets
        counted = self.definition.judged(Judgements.plain(which)).counted(targets)
        y = runs[targets.names].to_numpy(float)[:, counted]
        matching = runs[targets.goals.select(counted).met(y).all(axis=1)]
        for condition in self.definition.conditions:
            matching = matching[condition.holds(matching)]
        return matching

    def volume(self, *, wave: int | None = None) -> Volume:
        """Return the share of the input box that is not ruled out."""
        if self.waves or wave is not None:
            return self.waves_until(wave)[-1].volume
        if self.definition.constraints:
            return allowed_region(self.definition)[0].volume
        return Volume(1.0, 1.0, 1.0)

    def screen(self, points: Source, *, wave: int | None = None) -> pd.DataFrame:
        """Judge points, row for row. An input outside its range rules a point out in wave 0."""
        inputs = self.definition.inputs
        x, index = inputs.points(points, on_scale=False)
        return screening.screen(self.waves_until(wave), x, inputs.names).set_axis(index)

    def predict(self, points: Source, *, wave: int | None = None) -> Predicted:
        """Return the mean and sd of every output at each point."""
        waves = self.waves_until(wave)
        (x, index), names = self.definition.inputs.points(points), waves[-1].record.outputs
        return Predicted.of(*screening.predict(waves, x, names), index, names)

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.definition.seed, len(self.waves) + 1, *purpose])

    def sample(self, n: int, *, wave: int | None = None, seed: int = 0) -> pd.DataFrame:
        """Return n distinct points, uniform over the region; none if it is empty."""
        inputs = self.definition.inputs
        require_count("The number of points", n, 1, MOST_POINTS // len(inputs.names) * 10)
        rng = self._rng(_SAMPLING, seed)
        if not self.waves and wave is None:
            return inputs.from_unit(draw(*allowed_region(self.definition), n, rng, reuse=False))
        waves = self.waves_until(wave)
        population = waves[-1].arrays.population
        if len(population.points) == 0:
            return inputs.from_unit(population.points)
        return inputs.from_unit(draw(population, [w.cut for w in waves], n, rng, reuse=True))

    def project(self, *outputs: str, wave: int | None = None) -> pd.DataFrame:
        """Return the mean, sd and quantiles over the region of these outputs, or of all."""
        last = self.waves_until(wave)[-1]
        return projecting.project(last, list(outputs) or last.record.outputs)

    def emulators(self, wave: int = 1) -> Emulators:
        """Return a wave's emulators. Only the first wave's hold over the whole input box."""
        own = self.waves_until(wave)[-1]
        arrays, inputs = own.arrays, self.definition.inputs
        members = unaimed(arrays.emulators)
        return Emulators(inputs, own.record.outputs, members, arrays.held_out, arrays.checked)

    def _design(self, n: int, held: pd.DataFrame, **how: Any) -> pd.DataFrame:
        known, rng = pd.concat([*self._history.tables(), held]), self._rng(_PROPOSING, len(held))
        return designing.design(self.definition, self.waves, known, len(held), n, rng, **how)

    def propose(
        self, n: int, *, method: str | None = None, replicates: int | None = None
    ) -> pd.DataFrame:
        """Return n runs to make next; none if the region is empty.

        Once a simulator is seen to be stochastic, inputs come ``replicates`` times, with seeds.
        """
        held = self._history.waiting()
        return self._design(n, held, method=method, replicates=replicates, seeded=False)

    def rank_designs(
        self, designs: Mapping[str, Source] | None = None, *, n: int | None = None
    ) -> pd.DataFrame:
        """Rank your ``designs``, and each method's n runs, by the share they would misclassify."""
        return planning.rank_designs(self, {} if designs is None else designs, n)

    def design_map(self, design: Source, points: Source | None = None) -> pd.DataFrame:
        """Return the chance that, after this design, each point is misclassified, and its terms."""
        return planning.design_map(self, design, points)

    def plan_runs(self, budget: int) -> planning.RunPlan:
        """Advise on the size of the next wave, and on dividing a budget of runs between waves."""
        return planning.plan_runs(self, budget)

    @contextmanager
    def _writing(self) -> Iterator[History]:
        """Lock the folder, and take in what others have done to it."""
        with self._history.folder.writing():
            self._history.load()
            self._history.bring_up_to_date()
            yield self._history

    def _new_runs(self, sources: tuple[Source, ...], own: dict[str, Any]) -> pd.DataFrame:
        """Read and check runs, and drop those that the study already has."""
        inputs, targets, stored = self.definition.inputs, self.definition.targets, self.runs()
        required = [targets.names[k] for k in self.definition.judged(own).counted(targets)]
        known = [name for name in stored.columns[len(inputs.all_names) :] if name != ERROR]
        fresh = [stored[inputs.all_names][:0]]
        for source in sources:
            runs = read_runs(source, inputs, required, known)
            fresh.append(
                without_repeats(runs, pd.concat([stored, *fresh], ignore_index=True), inputs.names)
            )
        new = pd.concat(fresh, ignore_index=True)
        if len(stored) + len(new) > MOST_RUNS:
            raise InputError(f"A study holds at most {MOST_RUNS:,} runs.")
        return new

    def hold(self, *runs: Source) -> int:
        """Store runs for the next wave without closing it. Return how many were new."""
        with self._writing() as history:
            if len(new := self._new_runs(runs, {})):
                history.store.add(new)
            return len(new)

    def add_wave(self, *runs: Source, executor: Executor | None = None, **judgements: Any) -> Wave:
        """Add tables of runs to any that are held; then fit, check, cut and save a wave.

        ``judgements`` replace the study's own for this wave alone.
        """
        own = Judgements.plain(judgements)
        with self._writing() as history:
            new = self._new_runs(runs, own)
            together = pd.concat([history.waiting(), new], ignore_index=True)
            if together.empty:
                cause = "The study already has all of these runs" if runs else "No runs are held"
                raise InputError(f"{cause}, so there is nothing to make a wave of.")
            history.check(self.definition, [(together, own)])
            boundary_tables.refresh(self.path, self.definition, self.waves)
            if len(new):
                history.store.add(new)
            return history.close_wave(own, executor)

    def run(
        self,
        waves: int = 1,
        runs: int | None = None,
        *,
        method: str | None = None,
        replicates: int | None = None,
        workers: int = 1,
        executor: Executor | None = None,
        timeout: float | None = None,
        retries: int = 0,
        **judgements: Any,
    ) -> Wave:
        """Propose, simulate and close this many more waves, and return the last.

        An interrupted wave goes on where it stopped. ``runs`` per wave defaults to ten per input,
        and at least 30. ``timeout`` is in seconds per run. An empty region ends the loop early.
        """
        require_count("The number of waves", waves, 1, 1000)
        require_count("The number of workers", workers, 1, 10_000)
        require_count("The number of retries", retries, 0, 100)
        if timeout is not None and not timeout > 0:
            raise InputError(f"timeout is {timeout!r}; it must be a positive number of seconds.")
        own = Judgements.plain(judgements)
        with self._writing() as history:
            definition, targets = self.definition, self.definition.targets
            counted = [targets.names[k] for k in definition.judged(own).counted(targets)]
            simulator = simulating.load(definition, self._simulator, self.path, timeout)
            n = max(30, 10 * len(definition.inputs.names)) if runs is None else runs
            require_count("The number of runs", n, 1 if self.waves else 3, designing.MOST_PROPOSED)
            for _ in range(waves):
                if self.waves and self.volume().value == 0:
                    break
                boundary_tables.refresh(self.path, definition, self.waves)
                # Ignoring held runs makes this the same design as before any interruption.
                how = {"method": method, "replicates": replicates, "seeded": simulator.seeded}
                design, done = self._design(n, pd.DataFrame(), **how), history.waiting()
                if design.empty:
                    break
                logs = self.path / "logs" / f"wave-{len(self.waves) + 1:02d}"
                simulating.simulate(
                    simulator,
                    simulating.jobs_for(design, done, definition.seed, logs),
                    history.store,
                    counted,
                    proven=not done.empty,
                    workers=workers,
                    executor=executor,
                    timeout=timeout,
                    retries=retries,
                )
                history.close_wave(own, executor)
        return self.waves[-1]

    def update(
        self,
        *,
        inputs: Source | None = None,
        targets: Source | None = None,
        constraints: str | Sequence[str] | None = None,
        boundaries: Sequence[Boundary] | None = None,
        **judgements: Any,
    ) -> None:
        """Change ranges, targets or judgements, and work every wave out again from its runs."""
        with self._writing() as history:
            old, given = self.definition, Judgements.plain(judgements)
            kept = {
                k: v for k, v in old.judgements.items() if k != "cutoffs" or "rule" not in given
            }
            new = replace(
                old,
                inputs=old.inputs if inputs is None else Inputs.read(inputs),
                targets=old.targets if targets is None else Targets.read(targets),
                judgements=kept | given,
                constraints=old.constraints if constraints is None else _texts(constraints),
            )
            before, after = (
                (set(i.names), set(i.levels), i.fixed) for i in (old.inputs, new.inputs)
            )
            if before != after and len(self.runs()):
                raise InputError(
                    "A study with runs cannot gain or lose an input, or change which are fixed or "
                    "categories. Make a new study, and add this one's runs to it."
                )
            allowed_region(new)
            history.check(new, [])
            if boundaries is not None:
                new, tables = boundary_tables.attach(new, as_boundaries(boundaries))
                boundary_tables.save(self.path, tables)
                history.supplied["boundaries"] = as_boundaries(boundaries)
            history.folder.write_definition(new)
            history.load()
            history.bring_up_to_date()

    def undo(self) -> None:
        """Remove the last wave. Its runs are kept, and held for the next."""
        with self._history.folder.writing():
            self._history.load()
            self._history.folder.remove_wave(self.waves_until(None)[-1].number)
            self._history.load()

    def experiments(self, sd: Any = None, **options: Any) -> Experiments:
        """Return the outputs that have no target, to rank and choose from as experiments.

        ``sd`` is their error. See ``study_experiments`` for the options.
        """
        return study_experiments(self, sd, **options)

    def add_observations(self, observations: Source, *, dataset: str | None = None) -> None:
        """Add the results of new experiments to the targets, and work every wave out again."""
        add_observations(self, observations, dataset)

    def report(
        self, wave: int | None = None, *, template: str | os.PathLike[str] | None = None
    ) -> list[Path]:
        """Write the report of one wave, or of all and of the whole study. Return the HTML files."""
        return hmwidgets.write_reports(self, wave, template=template)
