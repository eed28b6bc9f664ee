"""The region of a study under its own judgements, or under others that are only being tried."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats, Ints
from hmwidgets.errors import InputError, require_count, suggestion
from hmwidgets.match import resolution
from hmwidgets.match.cloud import Cloud, effective_size
from hmwidgets.match.rejudge import Judge
from hmwidgets.match.volume import Volume
from hmwidgets.problem.table import Source
from hmwidgets.problem.targets import Targets
from hmwidgets.study.judgements import Judgements
from hmwidgets.study.study import Study
from hmwidgets.study.survey import Survey
from hmwidgets.study.wave import Wave

WEIGHT = "hmw:weight"
_OF_THE_RULE = ("rule", "cutoffs", "budget")


@dataclass(frozen=True)
class View:
    """The region after one wave, as weighted points. Plots, apps and reports all draw from it.

    ``changes`` are judgements that replace those of every wave. No emulator is fitted again.
    """

    survey: Survey
    number: int
    targets: Targets
    changes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, study: Study | Survey, wave: int | None = None, *, points: int | None = None
    ) -> View:
        """Return the study's own region, after its last wave or the one given."""
        survey = study if isinstance(study, Survey) else Survey(study, points)
        number = len(survey.waves) if wave is None else wave
        require_count("The wave", number, 1, len(survey.waves))
        return cls(survey, number, survey.targets)

    def under(self, targets: Targets | Source | None = None, **judgements: Any) -> View:
        """Return the region with other targets or judgements, as ``Study.update`` takes them."""
        if targets is not None and not isinstance(targets, Targets):
            targets = Targets.read(targets)
        if targets is not None and targets.names != self.targets.names:
            raise InputError("The targets must be the study's own, with the same names in order.")
        given = Judgements.plain(judgements)
        if "emulator" in given:
            raise InputError("A view cannot change the emulators. Use study.update for that.")
        kept = {k: v for k, v in self.changes.items() if k != "cutoffs" or "rule" not in given}
        view = View(self.survey, self.number, targets or self.targets, kept | given)
        _ = view.judges  # refuses bad judgements now
        return view

    @cached_property
    def original(self) -> View:
        """The same wave under the study's own judgements."""
        return self.survey.remember(
            ("view", self.number), lambda: self.of(self.survey, self.number)
        )

    @property
    def wave(self) -> Wave:
        return self.survey.waves[self.number - 1]

    @property
    def changed(self) -> bool:
        """Whether any wave would judge otherwise than it did."""
        pairs = zip(self.judges, self.original.judges, strict=True)
        return any(new.may_remove(old) or old.may_remove(new) for new, old in pairs)

    @property
    def cloud(self) -> Cloud:
        return self.survey.rejudging(self.number).cloud

    @cached_property
    def _ever_counted(self) -> set[str]:
        return {
            n for wave in self.survey.waves[: self.number] for n in self.survey.counted_in(wave)
        }

    @cached_property
    def counted(self) -> list[str]:
        """The targets that count, in any wave so far."""
        names = self.targets.names
        own = [name for name in names if name in self._ever_counted]
        if not self.changes:
            return own
        chosen: dict[str, Any] = {
            "outputs": [] if "datasets" in self.changes else own,
            "datasets": [],
        }
        chosen |= {"cutoffs": {}} if "rule" in self.changes else {}
        judgements = replace(self.wave.judgements, **chosen | self.changes)
        return [names[k] for k in judgements.counted(self.targets)]

    @cached_property
    def judges(self) -> list[Judge]:
        survey, changes = self.survey, {k: v for k, v in self.changes.items() if k in _OF_THE_RULE}
        if "rule" not in changes and changes.get("cutoffs"):
            changes["rule"] = self.wave.judgements.rule
        judges = []
        for wave in survey.cutting_waves(self.number):
            # A target that came in at a later wave still does. A new one counts from the start.
            later = self._ever_counted - set(survey.counted_in(wave))
            counted = [name for name in self.counted if name not in later]
            judges.append(survey.judge(wave, self.targets, counted, changes))
        return judges

    @cached_property
    def _judged(self) -> tuple[Ints, list[float]]:
        return self.survey.rejudging(self.number).judge(self.judges)

    @property
    def rows(self) -> Ints:
        """Where the plausible points stand in the cloud."""
        return self._judged[0]

    @property
    def thresholds(self) -> list[float]:
        """The highest score that each wave keeps."""
        return self._judged[1]

    @cached_property
    def x(self) -> Floats:
        """The plausible points, on the unit cube."""
        return np.ascontiguousarray(self.cloud.points[self.rows])

    @cached_property
    def weights(self) -> Floats:
        """The share of the input box that each plausible point stands for."""
        return self.cloud.weights[self.rows]

    def resolved_of(self, columns: Ints) -> Floats:
        """Return the share of these inputs' variance that is resolved; NaN if nothing is left."""
        after = np.diag(self.cloud.variances(self.rows, columns))
        return resolution.each_resolution(resolution.box_covariance(len(after)), after)

    @cached_property
    def resolved(self) -> Floats:
        """The same for every input."""
        return self.resolved_of(np.arange(self.cloud.points.shape[1]))

    @cached_property
    def covariance(self) -> Floats:
        """The inputs' covariance over the region; NaN if it is empty."""
        if len(self.rows) == 0:
            return np.full((self.x.shape[1],) * 2, np.nan)
        return resolution.covariance(self.x, self.weights)

    @cached_property
    def effective_points(self) -> float:
        """How many evenly spread points the picture is worth."""
        return effective_size(self.weights)

    @cached_property
    def extrapolated(self) -> float:
        """The share of the region that lies outside the last emulators' training region."""
        outside = self.cloud.level[self.rows] < self.cloud.waves - 1
        return float(self.weights[outside].sum() / self.weights.sum()) if outside.any() else 0.0

    @cached_property
    def volume(self) -> Volume:
        """The region's share of the box. The interval adds the cloud's error to the study's own."""
        own, cloud = self.wave.volume, self.cloud
        gained = self.weights[cloud.level[self.rows] < cloud.waves]
        held, before = len(self.rows) - len(gained), int((cloud.level == cloud.waves).sum())
        if len(gained) == 0 and held == before:
            return own
        value = float(self.weights.sum())
        if value == 0:
            return Volume(0.0, 0.0, 3 * own.upper / before)
        lost = held * (before - held) / before * (own.value / before) ** 2 if before else 0.0
        error = 1.96 * np.sqrt(gained @ gained + lost) / value
        factor = float(np.exp(np.hypot(error, np.log(own.upper / own.value) if before else 0.0)))
        return Volume(min(1.0, value), value / factor, min(1.0, value * factor))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The runs up to this wave, indexed by wave."""
        return self.survey.runs[self.survey.runs.index <= self.number]

    @cached_property
    def met(self) -> pd.DataFrame:
        """Whether each run meets each target."""
        names = self.targets.names
        met = self.targets.goals.met(self.runs[names].to_numpy(float))
        return pd.DataFrame(met, self.runs.index, names)

    @property
    def datasets(self) -> list[str]:
        """The datasets with a target that counts, in the order of the targets' table."""
        counted, targets = set(self.counted), self.targets
        pairs = zip(targets.names, targets.datasets, strict=True)
        return list(
            dict.fromkeys(dataset for name, dataset in pairs if dataset and name in counted)
        )

    def values(self, names: list[str]) -> pd.DataFrame:
        """Return inputs, and the emulators' means of outputs, at the plausible points."""
        inputs, outputs = self.survey.inputs, self.wave.record.outputs
        for name in set(names) - {*inputs.names, *outputs}:
            near = suggestion(name, inputs.names + outputs)
            raise InputError(f"There is no input or emulated output {name!r}.{near}")
        table = inputs.from_unit(self.x)
        if wanted := [name for name in dict.fromkeys(names) if name not in table]:
            means = self.wave.emulators_of(wanted).predict(self.x).mean
            table = pd.concat([table, pd.DataFrame(means, columns=wanted)], axis=1)
        return table[names]

    def plausible(self) -> pd.DataFrame:
        """Return the plausible inputs. If they are not evenly spread, each has a weight too."""
        table = self.survey.inputs.from_unit(self.x)
        if len(table) and np.ptp(self.weights) > 0:
            table[WEIGHT] = self.weights / self.weights.sum()
        return table


def adjusted(
    targets: Targets,
    *,
    error: float = 1.0,
    discrepancy: float = 1.0,
    cutoff: float = 1.0,
    extra: Floats | float = 0.0,
) -> Targets:
    """Multiply all measurement sds, discrepancy sds and cutoffs; then add ``extra`` discrepancy."""
    return replace(
        targets,
        sd=targets.sd * error,
        discrepancy_sd=np.hypot(targets.discrepancy_sd * discrepancy, extra),
        cutoff=targets.cutoff * cutoff,
    )


def warm_up(view: View) -> None:
    """Make the predictions that the first move of a slider would otherwise wait for."""
    unit = view.survey.error_units
    for targets in (adjusted(view.targets, cutoff=0.9), adjusted(view.targets, extra=10 * unit)):
        _ = view.original.under(targets).rows
