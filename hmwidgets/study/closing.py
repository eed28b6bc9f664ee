"""Close a wave: fit emulators to the runs so far, check them, cut the region and sample it."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hmwidgets import __version__
from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate import diagnostics
from hmwidgets.emulate.assembly import Fitted
from hmwidgets.emulate.failure import FailureModel, fit_failures
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.match.budget import Budget
from hmwidgets.match.cutting import Evidence, Outcome, make_cut
from hmwidgets.match.region import Cut, all_of, count_passed
from hmwidgets.match.rules import cut_by
from hmwidgets.match.sampler import Population, population_size
from hmwidgets.problem.inputs import outside_cube
from hmwidgets.problem.runs import ROUNDING
from hmwidgets.study.barriers import barriers, within
from hmwidgets.study.boundary_tables import adjust_wave
from hmwidgets.study.definition import Definition
from hmwidgets.study.folder import wave_basis
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.record import WaveRecord
from hmwidgets.study.run_arrays import RunArrays
from hmwidgets.study.wave import Wave, WaveArrays, keep_all, make_rule, positions


class _Checked(NamedTuple):
    """The emulated outputs, those fit to cut with, and the held-out runs that showed it."""

    outputs: list[str]
    used: list[str]
    checks: list[diagnostics.Check]
    held_out: Prediction
    y: Floats


@dataclass(frozen=True)
class Closing:
    """The making of the wave that follows ``earlier``.

    ``runs`` may reach beyond this wave. Later runs train nothing here, but those that match are
    kept in the region.
    """

    path: Path
    definition: Definition
    earlier: list[Wave]
    runs: RunArrays
    run_files: dict[str, str]
    overrides: dict[str, Any]
    executor: Executor | None = None

    @property
    def number(self) -> int:
        return len(self.earlier) + 1

    @cached_property
    def judgements(self) -> Judgements:
        return self.definition.judged(self.overrides)

    @cached_property
    def _counted(self) -> list[str]:
        targets = self.definition.targets
        return [targets.names[k] for k in self.judgements.counted(targets)]

    @cached_property
    def _passed(self) -> Ints:
        return count_passed([wave.keeps_runs for wave in self.earlier], self.runs.x)

    @cached_property
    def _matching(self) -> Mask:
        return self.runs.matching(self.definition, self.judgements)

    @property
    def _spent(self) -> float:
        return (self.earlier[-1].record.expected_loss or 0.0) if self.earlier else 0.0

    def _training(self, outputs: list[str]) -> Training:
        rows = self.runs.wave <= self.number
        x, newest = self.runs.x[rows], self.runs.wave[rows] == self.number
        passed = self._passed[rows] * ~outside_cube(x, 0.1).any(axis=1)
        focus = passed == len(self.earlier)
        if focus.sum() < max(20, newest.sum() / 4):
            focus = focus | newest
        targets, y = self.definition.targets, self.runs.outputs[outputs].to_numpy()[rows]
        aims = pd.Series(targets.value, targets.names).reindex(outputs).to_numpy()
        return Training(x, y, passed, focus, newest, aims)

    def _evidence(self, fitted: Fitted, columns: Floats, matches: Mask) -> Evidence:
        """Gather the known matches, with predictions of them that did not see their outputs."""
        x = self.runs.x[matches]
        mean, variance = fitted.emulators.select(columns).latent(x)
        rows = np.flatnonzero(matches[: len(fitted.held_out.mean)])
        unseen_mean, unseen_variance = (part[rows][:, columns] for part in fitted.held_out)
        known = np.isfinite(unseen_mean)
        mean[: len(rows)][known], variance[: len(rows)][known] = (
            unseen_mean[known],
            unseen_variance[known],
        )
        held = np.concatenate([known.any(axis=1), np.ones(len(x) - len(rows), bool)])
        return Evidence(x, Prediction(mean[held], variance[held]))

    def _fit(self, outputs: list[str], rng: np.random.Generator) -> tuple[Training, Fitted]:
        definition, earlier, training = self.definition, self.earlier, self._training(outputs)
        same_outputs = earlier and earlier[-1].record.outputs == outputs
        return training, fit(
            training,
            EmulatorSettings.read(self.judgements.emulator),
            rng,
            earlier[-1].arrays.emulators if same_outputs else None,
            grid=definition.inputs.grid,
            custom=definition.supplied.get("emulator") if definition.own_emulator else None,
            executor=self.executor,
        )

    @cached_property
    def _failure_model(self) -> FailureModel | None:
        rows = self.runs.wave <= self.number
        return fit_failures(self.runs.x[rows], self.runs.failed(self._counted)[rows])

    def _cut(
        self, fitted: Fitted, checked: _Checked, rng: np.random.Generator
    ) -> tuple[Outcome, Cut, Floats]:
        """Return the outcome, this wave's whole cut, and how independent its outputs are."""
        definition, judgements, targets = self.definition, self.judgements, self.definition.targets
        columns = positions(checked.used, checked.outputs)
        emulators, d = fitted.emulators.select(columns), self.runs.x.shape[1]
        size, older = population_size(d, emulators.cost + 1), [wave.cut for wave in self.earlier]
        first = [
            *barriers(definition, self.number, judgements.failures, self._failure_model).values()
        ]
        before = self.earlier[-1].arrays.population if older else Population.of_cube(size, d, rng)
        before = within(before, older, first, rng)
        if not checked.used:
            return Outcome(before), all_of([*first, keep_all()]), np.ones(0)
        errors = diagnostics.standardised_errors(fitted.emulators, checked.held_out, checked.y)
        independence = diagnostics.independence(errors[:, columns])
        goals = targets.goals.select(positions(checked.used, targets.names))
        rule = make_rule(judgements, emulators, goals, independence)
        evidence = self._evidence(fitted, columns, self._matching & (self._passed == len(older)))
        error = float(np.median([checked.checks[j].error for j in columns]))
        runs = len(np.unique(self.runs.x[self.runs.wave <= self.number], axis=0))
        plan = Budget.after(runs, d, independence.sum(), error, judgements.budget, self._spent)
        outcome = make_cut(rule, before, [*older, *first], evidence, plan, size, rng)
        return outcome, all_of([*first, cut_by(rule, outcome.threshold)]), independence

    def _counts(self, cut: Cut) -> dict[str, Any]:
        """Return the record's counts of runs."""
        runs, own = self.runs, self.runs.wave == self.number
        known = self._matching & (runs.wave <= self.number)
        kept = (self._passed[known] == len(self.earlier)) & cut.keeps(runs.x[known])
        return {
            "runs": int(own.sum()),
            "failed": int(runs.failed(self._counted)[own].sum()),
            "outside_ranges": int(outside_cube(runs.x[own], ROUNDING).any(axis=1).sum()),
            "matches": int(self._matching[own].sum()),
            "known_matches": int(known.sum()),
            "matches_ruled_out": int((~kept).sum()),
        }

    def _findings(self, outcome: Outcome, used: list[str]) -> dict[str, Any]:
        """Return what the record says of the cut."""
        volume, last = outcome.population.volume, self.earlier[-1].record if self.earlier else None
        before = last.volume if last else 1.0
        estimated = self.judgements.rule == "joint" and not (last and last.expected_loss is None)
        conflicts = {used[j]: extra for j, extra in outcome.conflicts.items()}
        threshold = outcome.threshold
        return {
            "threshold": threshold if np.isfinite(threshold) else str(threshold),
            "volume": volume.value,
            "volume_lower": volume.lower,
            "volume_upper": volume.upper,
            "kept": volume.value / before if before else 0.0,
            "memory": outcome.population.memory,
            "expected_loss": 1 - (1 - self._spent) * (1 - outcome.lost) if estimated else None,
            "held_back": outcome.held_back,
            "unused": len(self._counted) - len(used),
            "matches_missed": outcome.matches_missed,
            "blame": {used[j]: share for j, share in outcome.blame.items()},
            "emulator_error": {used[j]: ratio for j, ratio in outcome.emulator_error.items()},
            "conflicts": conflicts or (last.conflicts if last else {}),
        }

    def close(self) -> tuple[WaveRecord, WaveArrays]:
        """Do the work, and return what is to be saved."""
        definition, outputs = self.definition, self.runs.emulable(self.number, self._counted)
        fit_rng, cut_rng = np.random.default_rng([definition.seed, self.number]).spawn(2)
        training, fitted = self._fit(outputs, fit_rng)
        fitted, boundary_notes = adjust_wave(
            self.path, definition, self.number, self.judgements, fitted, training, outputs
        )
        rows = _checking_rows(fitted, training)
        held_out, y = Prediction(*(part[rows] for part in fitted.held_out)), training.y[rows]
        checks = diagnostics.check(fitted.emulators, held_out, y)
        used, notes = usable_outputs(
            self._counted, dict(zip(outputs, checks, strict=True)), self.judgements
        )
        outcome, cut, independence = self._cut(
            fitted, _Checked(outputs, used, checks, held_out, y), cut_rng
        )
        record = WaveRecord(
            number=self.number,
            basis=wave_basis(definition, [wave.record for wave in self.earlier]),
            arrays="",
            run_files=self.run_files,
            overrides=self.overrides,
            judgements=asdict(self.judgements),
            version=__version__,
            outputs=outputs,
            checks=[
                {"emulator": output.description, **asdict(check)}
                for output, check in zip(fitted.emulators.outputs, checks, strict=True)
            ],
            used=used,
            independence=independence.tolist(),
            failure_model=asdict(self._failure_model) if self._failure_model else {},
            notes=notes
            + boundary_notes
            + diagnostics.design_notes(training.x, definition.inputs.names),
            **self._counts(cut),
            **self._findings(outcome, used),
        )
        return record, WaveArrays(fitted.emulators, outcome.population, outcome.shells, y, held_out)


def _checking_rows(fitted: Fitted, training: Training) -> Mask:
    """Return the held-out runs that stand for the region, or all of them if those are few."""
    held = np.isfinite(fitted.held_out.mean)
    enough = held[training.focus].sum(axis=0).min() >= 10
    return held.any(axis=1) & (training.focus | (not enough))


def usable_outputs(
    counted: list[str], checks: dict[str, diagnostics.Check], judgements: Judgements
) -> tuple[list[str], list[str]]:
    """Return the targets to cut with, and a note on each that is left out or is doubtful."""
    used, notes = [], []
    for name in counted:
        check = checks.get(name)
        if check is None:
            notes.append(f"{name!r} was not used: too few runs give a value for it.")
        elif check.verdict == "constant" or (
            check.verdict == "unreliable" and judgements.rule == "joint"
        ):
            notes.append(f"{name!r} was not used: {check.reason}.")
        else:
            used.append(name)
            if check.verdict == "unreliable":
                notes.append(f"{name!r} was used, as the rule asks, although {check.reason}.")
    return used, notes
