"""Close a wave: fit emulators to the runs so far, check them, cut the region and sample it."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hmwidgets import __version__
from hmwidgets.arrays import Floats, Mask
from hmwidgets.emulate import diagnostics
from hmwidgets.emulate.fit import FEWEST_RUNS, Fitted, fit
from hmwidgets.emulate.protocol import Prediction, Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed
from hmwidgets.match.budget import Budget
from hmwidgets.match.cutting import Evidence, Outcome, make_cut
from hmwidgets.match.region import depth
from hmwidgets.match.rules import cut_by
from hmwidgets.match.sampler import Population, population_size
from hmwidgets.problem.inputs import outside_cube
from hmwidgets.problem.runs import ROUNDING
from hmwidgets.study.definition import Definition
from hmwidgets.study.folder import wave_basis
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.record import WaveRecord
from hmwidgets.study.wave import Wave, WaveArrays, make_rule, positions

_VAGUEST = 0.5


class RunArrays(NamedTuple):
    """A study's runs on the unit cube, with the wave that each belongs to."""

    x: Floats
    outputs: pd.DataFrame
    wave: Floats

    @classmethod
    def of(cls, waves: list[pd.DataFrame], definition: Definition) -> "RunArrays":
        """Join each wave's runs, in an order that does not depend on how they arrived."""
        inputs, table = definition.inputs, pd.concat(waves, ignore_index=True)
        if missing := [name for name in inputs.names if name not in table]:
            raise InputError(f"The study's runs have no values for the input {listed(missing)}.")
        others = set(table.columns) - {*inputs.names, *definition.targets.names}
        names = definition.targets.names + sorted(n for n in others if not n.startswith("hmw:"))
        x, y = inputs.to_unit(table[inputs.names].to_numpy(float)), table.reindex(columns=names)
        wave = np.repeat(np.arange(1, len(waves) + 1), [len(runs) for runs in waves])
        order = np.lexsort([*y.to_numpy().T[:20], *x.T, wave])
        order = order[np.isfinite(x[order]).all(axis=1)]
        return cls(x[order], y.iloc[order].reset_index(drop=True), wave[order])

    def matching(self, definition: Definition, judgements: Judgements) -> Mask:
        """Return which runs, inside the ranges, meet every target that counts."""
        counted = judgements.counted(definition.targets)
        met = definition.targets.goals.select(counted).met(self.outputs.to_numpy()[:, counted])
        return met.all(axis=1) & ~outside_cube(self.x).any(axis=1)

    def emulable(self, number: int, counted: list[str]) -> list[str]:
        """Return the outputs that have enough values by wave ``number``; one must be counted."""
        rows = self.wave <= number
        point = np.unique(self.x[rows], axis=0, return_inverse=True)[1].ravel()
        counts = self.outputs[rows].notna().groupby(point).any().sum()
        if counts[counted].max() < FEWEST_RUNS:
            raise InputError(
                f"An emulator needs values at {FEWEST_RUNS} or more different inputs, but "
                f"{listed(counted)} have at most {counts[counted].max()}. Add more runs."
            )
        return list(counts.index[counts >= FEWEST_RUNS])


@dataclass(frozen=True)
class Closing:
    """The making of the wave that follows ``earlier``.

    ``runs`` may reach beyond this wave. Later runs train nothing here, but those that match are
    kept in the region.
    """

    definition: Definition
    earlier: list[Wave]
    runs: RunArrays
    run_files: dict[str, str]
    overrides: dict[str, Any]

    @property
    def number(self) -> int:
        return len(self.earlier) + 1

    def _training(self, outputs: list[str], passed: Floats) -> Training:
        rows = self.runs.wave <= self.number
        x, newest = self.runs.x[rows], self.runs.wave[rows] == self.number
        passed = passed[rows] * ~outside_cube(x, 0.1).any(axis=1)
        focus = passed == len(self.earlier)
        if focus.sum() < max(20, newest.sum() / 4):
            focus = focus | newest
        return Training(x, self.runs.outputs[outputs].to_numpy()[rows], passed, focus, newest)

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

    def close(self) -> tuple[WaveRecord, WaveArrays]:
        """Do the work, and return what is to be saved."""
        definition, runs, earlier = self.definition, self.runs, self.earlier
        judgements, targets = definition.judged(self.overrides), definition.targets
        counted = [targets.names[k] for k in judgements.counted(targets)]
        outputs = runs.emulable(self.number, counted)
        fit_rng, cut_rng = np.random.default_rng([definition.seed, self.number]).spawn(2)
        older = [wave.cut for wave in earlier]
        passed = depth(older, runs.x)

        training = self._training(outputs, passed)
        same_outputs = earlier and earlier[-1].record.outputs == outputs
        previous = earlier[-1].arrays.emulators if same_outputs else None
        fitted = fit(training, EmulatorSettings.read(judgements.emulator), fit_rng, previous)
        emulators, rows = fitted.emulators, _checking_rows(fitted, training)
        held_out = Prediction(*(part[rows] for part in fitted.held_out))
        checks = diagnostics.check(emulators, held_out, training.y[rows])
        used, notes = _usable(counted, dict(zip(outputs, checks, strict=True)), judgements)

        d, columns = runs.x.shape[1], positions(used, outputs)
        size = population_size(d, emulators.select(columns).cost + 1)
        before = earlier[-1].arrays.population if earlier else Population.of_cube(size, d, cut_rng)
        spent = (earlier[-1].record.expected_loss if earlier else 0.0) or 0.0
        matching = runs.matching(definition, judgements)
        outcome, independence = Outcome(before), np.ones(0)
        if used:
            errors = diagnostics.standardised_errors(emulators, held_out, training.y[rows])
            independence = diagnostics.independence(errors[:, columns])
            goals = targets.goals.select(positions(used, targets.names))
            rule = make_rule(judgements, emulators.select(columns), goals, independence)
            evidence = self._evidence(fitted, columns, matching & (passed == len(earlier)))
            # Vague emulators err most in the corners where matches tend to lie, so they cut less.
            vagueness = min(float(np.median([checks[j].error for j in columns])), _VAGUEST)
            plan = Budget(judgements.budget, spent, least_kept=vagueness**2)
            outcome = make_cut(rule, before, older, evidence, plan, size, cut_rng)

        own, volume = runs.wave == self.number, outcome.population.volume
        so_far = matching & (runs.wave <= self.number)
        ruled_out = passed[so_far] < len(earlier)
        if used:
            ruled_out |= ~cut_by(rule, outcome.threshold).keeps(runs.x[so_far])
        all_joint = (
            all(w.judgements.rule == "joint" for w in earlier) and judgements.rule == "joint"
        )
        record = WaveRecord(
            number=self.number,
            basis=wave_basis(definition, [wave.record for wave in earlier]),
            arrays="",
            run_files=self.run_files,
            overrides=self.overrides,
            judgements=asdict(judgements),
            version=__version__,
            runs=int(own.sum()),
            failed=int(runs.outputs.loc[own, counted].isna().any(axis=1).sum()),
            outside_ranges=int(outside_cube(runs.x[own], ROUNDING).any(axis=1).sum()),
            matches=int(matching[own].sum()),
            outputs=outputs,
            checks=[
                {"emulator": output.description, **asdict(check)}
                for output, check in zip(emulators.outputs, checks, strict=True)
            ],
            used=used,
            independence=independence.tolist(),
            threshold=outcome.threshold
            if np.isfinite(outcome.threshold)
            else str(outcome.threshold),
            volume=volume.value,
            volume_lower=volume.lower,
            volume_upper=volume.upper,
            kept=volume.value / before.volume.value if before.volume.value else 0.0,
            memory=outcome.population.memory,
            expected_loss=1 - (1 - spent) * (1 - outcome.lost) if all_joint else None,
            known_matches=int(so_far.sum()),
            matches_missed=outcome.matches_missed,
            matches_ruled_out=int(ruled_out.sum()),
            blame={used[j]: share for j, share in outcome.blame.items()},
            emulator_error={used[j]: ratio for j, ratio in outcome.emulator_error.items()},
            conflicts={used[j]: extra for j, extra in outcome.conflicts.items()}
            or (earlier[-1].record.conflicts if earlier else {}),
            notes=notes + _constant_inputs(training, definition),
        )
        arrays = WaveArrays(
            emulators, outcome.population, outcome.shells, training.y[rows], held_out
        )
        return record, arrays


def _checking_rows(fitted: Fitted, training: Training) -> Mask:
    """Return the held-out runs that stand for the region, or all of them if those are few."""
    held = np.isfinite(fitted.held_out.mean)
    enough = held[training.focus].sum(axis=0).min() >= 10
    return held.any(axis=1) & (training.focus | (not enough))


def _usable(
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


def _constant_inputs(training: Training, definition: Definition) -> list[str]:
    fixed = np.array(definition.inputs.names)[np.ptp(training.x, axis=0) == 0].tolist()
    return [f"No run varies {listed(fixed)}, so its effect is unknown."] if fixed else []
