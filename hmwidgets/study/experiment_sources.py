"""Candidate experiments from a study, and the way back into it once one has been made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.errors import InputError, listed, require_choice, require_count, suggestion
from hmwidgets.experiments import simulators
from hmwidgets.experiments.setting import require_number
from hmwidgets.problem.table import Source
from hmwidgets.problem.targets import Targets
from hmwidgets.study.experiment_assumptions import read_details
from hmwidgets.study.experiment_candidates import MOST_POINTS, Candidates, as_list, require_size
from hmwidgets.study.experiments import Experiments
lazy from hmwidgets.study.study import Study

SOURCES = {
    "emulators": "the emulators, which will also judge the observation",
    "simulators": "simulators drawn from the emulators",
    "runs": "the runs that are not ruled out",
}
_FEWEST_RUNS = 20
_SIMULATORS = 10

Outputs = Callable[[pd.DataFrame], Any]


def unobserved(study: Study) -> list[str]:
    """Return the emulated outputs that have no target."""
    outputs = study.waves[-1].record.outputs if study.waves else []
    return [name for name in outputs if name not in set(study.definition.targets.names)]


def _emulated(study: Study, wanted: Any) -> list[str]:
    known = study.waves_until(None)[-1].record.outputs
    names = unobserved(study) if wanted is None else as_list(wanted)
    if not names:
        raise InputError(
            "Every output of this study has a target, so there is no candidate experiment. Add "
            "runs with more outputs, give a table or a function as the source, or name outputs "
            "to observe again as candidates."
        )
    for name in names:
        if name not in known:
            raise InputError(f"The study has no output {name!r}.{suggestion(str(name), known)}")
    return names


def _from_runs(study: Study, wanted: Any) -> Candidates:
    names, runs = _emulated(study, wanted), study.runs().reset_index(drop=True)
    runs = runs[study.screen(runs)["plausible"] & runs[names].notna().all(axis=1)]
    if len(runs) < _FEWEST_RUNS:
        raise InputError(
            f"Only {len(runs)} runs lie in the region and have every candidate, and {_FEWEST_RUNS} "
            "are needed. "
            "Make more, or use the emulators as the source."
        )
    return Candidates.read(runs, inputs=study.inputs, candidates=names)


def _settings(control: Mapping[str, Any] | None) -> tuple[str, list[Any]]:
    if control is None:
        return "", [None]
    if not isinstance(control, Mapping) or len(control) != 1:
        raise InputError("control takes one input and its settings, as in {'dose': [1, 10]}.")
    ((name, values),) = control.items()
    settings = list(dict.fromkeys(as_list(values)))
    require_count(f"The number of settings of {name!r}", len(settings), 1, 200)
    for setting in settings:
        require_number(f"A setting of {name!r}", setting)
    return name, settings


def _require_emulated(study: Study, name: str, settings: list[float]) -> None:
    require_choice("The control", name, study.definition.inputs.names)
    lower, upper = study.inputs.set_index("name").loc[name, ["lower", "upper"]]
    if min(settings) < lower or max(settings) > upper:
        raise InputError(
            f"The emulators know {name!r} only from {lower:g} to {upper:g}. Keep its settings "
            "within that range, or give a function as the source."
        )


def _tables(
    study: Study, source: str | Outputs, points: list[pd.DataFrame], wanted: Any, seed: int
) -> list[dict[str, Any]]:
    """Return the arguments of ``Candidates.read`` for each table of points."""
    if callable(source):
        tables, observed = [pd.DataFrame(source(p.copy())) for p in points], study.targets["name"]
        others = [name for name in tables[0] if name not in {*observed, *points[0]}]
        return [{"outputs": t, "candidates": others if wanted is None else wanted} for t in tables]
    names = _emulated(study, wanted)
    require_size(len(points[0]), len(names) * len(points))
    if source == "emulators":
        predicted = [study.predict(table) for table in points]
        return [{"outputs": m, "emulator_sd": sd, "candidates": names} for m, sd in predicted]
    x = study.definition.inputs.points(pd.concat(points))[0]
    rng = np.random.default_rng([study.definition.seed, seed])
    drawn = simulators.draw_simulators(study.waves[-1].emulators_of(names), x, _SIMULATORS, rng)
    parts = np.split(drawn, len(points), axis=1)
    return [{"outputs": [pd.DataFrame(one, columns=names) for one in part]} for part in parts]


def _from_region(
    study: Study, source: str | Outputs, n: int | None, wanted: Any, control: Any, seed: int
) -> Candidates:
    name, settings = _settings(control)
    if name and not callable(source):
        _require_emulated(study, name, settings)
    most = simulators.MOST_POINTS // len(settings) if source == "simulators" else MOST_POINTS
    n = min(most, 1000 if source == "simulators" else 2000) if n is None else n
    require_count("The number of points", n, 2, most)
    points = study.sample(n, seed=seed)
    if points.empty:
        raise InputError("The region is empty, so an experiment has nothing left to rule out.")
    at = [points.assign(**{name: setting}) if name else points for setting in settings]
    inputs = study.inputs[study.inputs["name"] != name]
    parts = [
        Candidates.read(points=points[list(inputs["name"])], inputs=inputs, **arguments)
        for arguments in _tables(study, source, at, wanted, seed)
    ]
    return Candidates.at_settings(dict(zip(settings, parts, strict=True))) if name else parts[0]


def study_experiments(
    study: Study,
    sd: Any = None,
    *,
    source: str | Outputs = "emulators",
    points: int | None = None,
    control: Mapping[str, Sequence[float]] | None = None,
    details: Source | None = None,
    **options: Any,
) -> Experiments:
    """Return the outputs that have no target as candidates, at ``points`` points of the region.

    ``source`` is "emulators" (7.3.2), "simulators" drawn from them (7.3.1), "runs", or a function
    from a table of points to a table of outputs. ``control`` is {input: settings}, for an input
    that the experimenter sets (7.4). ``options`` are those of ``Experiments``.
    """
    options |= {} if sd is None else {"sd": sd}
    options = options if details is None else read_details(details, options)
    wanted, seed = options.pop("candidates", None), options.get("seed", 0)
    require_count("The seed", seed, 0, 2**63)
    if not callable(source):
        require_choice("The source, if not a function,", source, SOURCES)
    if source != "runs":
        candidates = _from_region(study, source, points, wanted, control, seed)
    elif control is None and points is None:
        candidates = _from_runs(study, wanted)
    else:
        raise InputError("Runs are where they are: control and points need another source.")
    origin = "a function" if callable(source) else SOURCES[source]
    return Experiments(replace(candidates, origin=origin), **options)


def first_guess(study: Study) -> tuple[Experiments, str]:
    """Return candidates for a user who has stated no errors yet, and what had to be guessed."""
    names = unobserved(study)
    if not names:
        targets, emulated = study.definition.targets, study.waves_until(None)[-1].record.outputs
        sd = pd.Series(targets.goals.sd, targets.names).loc[lambda s: s.index.isin(emulated)]
        names, guess = (
            list(sd.index),
            "Every output has a target, so each is taken as measured afresh.",
        )
    else:
        sd, guess = (
            pd.Series(0.0, names),
            "Set each candidate's sd. Until then it is a tenth of its runs' interquartile range.",
        )
    runs = study.runs()[names]
    spread = runs.quantile(0.75) - runs.quantile(0.25)
    sd = sd.where(sd > 0, spread.where(spread > 0, runs.std()) / 10).where(lambda s: s > 0, 1.0)
    return study_experiments(study, sd, candidates=names), guess


def add_observations(study: Study, observations: Source, dataset: str | None = None) -> None:
    """Add rows to the study's targets as a new dataset, and work its waves out again."""
    new, old = Targets.read(observations).table(), study.targets
    if again := sorted(set(new["name"]) & set(old["name"])):
        raise InputError(f"{listed(again)} already has a target. Change it with update(targets=).")
    known = (
        list(study.runs().columns.difference(study.inputs["name"]))
        if study.waves
        else list(new["name"])
    )
    for name in set(new["name"]) - set(known):
        raise InputError(
            f"No run has the output {name!r}, so its observation could rule nothing out."
            + (suggestion(name, known) or " Add or hold runs that have it first.")
        )
    label = dataset or f"after wave {len(study.waves)}"
    new["dataset"] = new["dataset"].replace("", label)
    counted = study.definition.judged({})
    more = {"datasets": list(dict.fromkeys(new["dataset"])), "outputs": list(new["name"])}
    limits = {k: [*getattr(counted, k), *added] for k, added in more.items() if getattr(counted, k)}
    study.update(targets=pd.concat([old, new], ignore_index=True), **limits)
