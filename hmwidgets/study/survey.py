"""A study as it stood at one moment, with what every view of it can share."""

from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.emulate import diagnostics
from hmwidgets.errors import require_count
from hmwidgets.match.cloud import Cloud
from hmwidgets.match.region import contains
from hmwidgets.match.rejudge import Judge, Rejudging
from hmwidgets.match.rules import Joint, Textbook
from hmwidgets.match.sampler import Shell, draw
from hmwidgets.problem.targets import Targets
from hmwidgets.study.closing import usable_outputs
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.study import Study
from hmwidgets.study.wave import Wave, make_rule, positions

MOST_POINTS = 1_000_000
_MOST_NUMBERS = 3_500_000
_FEWEST_POINTS = 4000
_RECENT = 24
_ENOUGH_IN_REGION = 12_000
_BORROWING_WORK = 5e9
_ERROR_OF_EXACT_TARGET = 0.02


class Survey:
    """A study's waves and runs, and a cloud for each wave that is looked at. It writes nothing.

    A cloud is made of the points that the waves saved. With ``points`` it is thinned to that many,
    or topped up with new draws from the region.
    """

    def __init__(self, study: Study, points: int | None = None) -> None:
        if points is not None:
            require_count("The number of points", points, 100, MOST_POINTS)
        self.study, self.definition, self.points = study, study.definition, points
        self.waves = study.waves_until(None)
        self.inputs, self.targets = self.definition.inputs, self.definition.targets
        self._remembered: dict[Hashable, Any] = {}
        self._recent: dict[Hashable, Any] = {}
        for wave in self.waves:
            _ = wave.arrays  # read now, in case the study changes on disk later

    def shows(self, study: Study) -> bool:
        """Return whether ``study`` has the waves that this survey was made of."""
        return [wave.record for wave in study.waves] == [wave.record for wave in self.waves]

    def remember[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return ``compute()``, worked out once for each key."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        result: Result = self._remembered[key]
        return result

    def remember_briefly[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Do the same for keys that sliders make in any number, keeping only the latest few."""
        result: Result = self._recent.pop(key) if key in self._recent else compute()
        self._recent = dict([*self._recent.items(), (key, result)][-_RECENT:])
        return result

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.study.runs()

    def emulated(self, wave: Wave) -> list[str]:
        """Return the targets that a wave has emulators of."""
        outputs = set(wave.record.outputs)
        return [name for name in self.targets.names if name in outputs]

    @cached_property
    def error_units(self) -> Floats:
        """Each target's total sd or, if it has none, a small part of its output's spread."""
        last = self.waves[-1]
        outputs = zip(last.record.outputs, last.arrays.emulators.outputs, strict=True)
        spread = {name: output.seen[2] for name, output in outputs}
        small = [_ERROR_OF_EXACT_TARGET * (spread.get(name) or 1.0) for name in self.targets.names]
        return np.where(self.targets.goals.sd > 0, self.targets.goals.sd, small)

    def counted_in(self, wave: Wave) -> list[str]:
        """Return the targets that counted in a wave."""
        return self.remember(
            ("counted", wave.number),
            lambda: [self.targets.names[k] for k in wave.judgements.counted(self.targets)],
        )

    def cutting_waves(self, number: int) -> list[Wave]:
        """Return the waves up to this one, but none after one that emptied the region."""
        empty = [wave.number for wave in self.waves if wave.volume.value == 0]
        return self.waves[: min([number, *empty])]

    def _independence(self, wave: Wave, used: list[str]) -> Floats:
        if used == wave.record.used or not used:
            return np.array(wave.record.independence)[: len(used)]
        arrays = wave.arrays
        errors = self.remember(
            ("errors", wave.number),
            lambda: diagnostics.standardised_errors(
                arrays.emulators, arrays.held_out, arrays.checked
            ),
        )
        return diagnostics.independence(errors[:, positions(used, wave.record.outputs)])

    def _outputs_for(
        self, wave: Wave, judgements: Judgements, counted: list[str]
    ) -> tuple[Any, ...]:
        used = wave.record.used
        if counted != self.counted_in(wave) or judgements.rule != wave.judgements.rule:
            parts = [item.name for item in fields(diagnostics.Check)]
            checks = [diagnostics.Check(*(c[part] for part in parts)) for c in wave.record.checks]
            used = usable_outputs(
                counted, dict(zip(wave.record.outputs, checks, strict=True)), judgements
            )[0]
        return (
            used,
            wave.emulators_of(used),
            self._independence(wave, used),
            positions(used, self.emulated(wave)),
            positions(used, self.targets.names),
        )

    def judge(
        self, wave: Wave, targets: Targets, counted: list[str], changes: dict[str, Any]
    ) -> Judge:
        """Return how a wave would judge with other targets, and another rule, cutoffs or budget."""
        own = wave.judgements
        fresh: dict[str, Any] = {"cutoffs": {}} if "rule" in changes else {}
        judgements = replace(own, **fresh | changes) if changes else own
        used, emulators, independence, columns, rows = self.remember(
            ("outputs", wave.number, judgements.rule, *counted),
            lambda: self._outputs_for(wave, judgements, counted),
        )
        rule = make_rule(judgements, emulators, targets.goals.select(rows), independence)
        assert isinstance(rule, Joint | Textbook)
        spent = self.waves[wave.number - 2].record.expected_loss if wave.number > 1 else 0.0
        spent = (spent or 0.0) * judgements.budget / own.budget
        return Judge(rule, columns, used, judgements.budget, spent)

    def _shells(self, waves: list[Wave]) -> list[list[Shell]]:
        population, region = waves[-1].arrays.population, _region(waves)
        shells = [*(_within_barriers(waves[k:]) for k in range(len(waves))), [region]]
        saved = sum(len(shell.points) for own in shells for shell in own)
        affordable = max(_MOST_NUMBERS // len(self.targets.names), _FEWEST_POINTS)
        wanted = self.points or min(saved, affordable)
        if wanted > saved and len(region.points):
            rng = np.random.default_rng([self.definition.seed, len(waves)])
            new = draw(population, [wave.cut for wave in waves], wanted - saved, rng, reuse=False)
            shells[-1] = [region._replace(points=np.concatenate([region.points, new]))]
        if wanted >= saved:
            return shells
        return [[_thinned(shell, wanted / saved) for shell in own] for own in shells]

    def _rejudging(self, waves: list[Wave]) -> Rejudging:
        cloud = Cloud(self._shells(waves), [w.emulators_of(self.emulated(w)) for w in waves])
        judges = [self.judge(wave, self.targets, self.counted_in(wave), {}) for wave in waves]
        return Rejudging(cloud, judges, [float(wave.record.threshold) for wave in waves])

    def rejudging(self, number: int) -> Rejudging:
        """Return the cloud of the waves up to this one, with their judges."""
        waves = self.cutting_waves(number)
        return self.remember(("cloud", len(waves)), lambda: self._rejudging(waves))


def _region(waves: list[Wave]) -> Shell:
    """Return the last sample. If it is small, add what is left of those before it, where cheap."""
    parts, work = [waves[-1].arrays.population.points], 0.0
    for k in reversed(range(len(waves) - 1)) if len(parts[0]) else ():
        points, later = waves[k].arrays.population.points, [w.cut for w in waves[k + 1 :]]
        work += len(points) * sum(cut.cost for cut in later)
        if sum(map(len, parts)) >= _ENOUGH_IN_REGION or work > _BORROWING_WORK:
            break
        points = points[~np.isin(points[:, 0], np.concatenate(parts)[:, 0])]
        parts.append(points[contains(later, points)])
    return Shell(np.concatenate(parts), waves[-1].volume.value)


def _within_barriers(waves: list[Wave]) -> list[Shell]:
    """Return the first wave's shells, less what later ones rule out whatever the judgements."""
    barriers, shells = [cut for wave in waves[1:] for cut in wave.barriers.values()], []
    for points, volume in waves[0].arrays.shells:
        inside = contains(barriers, points)
        shells.append(Shell(points[inside], volume * inside.mean()))
    return shells


def _thinned(shell: Shell, share: float) -> Shell:
    size = len(shell.points)
    count = int(np.ceil(size * share))
    return shell._replace(points=shell.points[np.arange(count) * size // max(count, 1)])
