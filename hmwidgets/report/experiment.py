"""The report on which experiment to make next."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd

from hmwidgets import __version__
from hmwidgets.experiments.costs import MONEY
from hmwidgets.report import facts
from hmwidgets.report.running import run_template
from hmwidgets.study.experiment_request import Request
from hmwidgets.study.study import Study


def write_experiment_report(source: str | os.PathLike[str], **options: Any) -> Path:
    """Write a study's reports/experiment.html, or TABLE-experiment.html beside a table.

    ``options`` are those of ``Request.of``, as plain data.
    """
    path = Path(source).resolve()
    stem = (
        path / "reports/experiment" if path.is_dir() else path.with_name(f"{path.stem}-experiment")
    )
    return run_template("experiment", stem, study=str(path), options=options)


def account(request: Request) -> dict[str, list[str]]:
    """Return the advice, its close rivals and how far to trust it, in sentences."""
    (advice, worth, *notes), choice = request.choice.summary(), request.choice
    rivals = [
        f"{name} could give way to {' or '.join(map(str, tied))}, at no loss that can be measured."
        for name, tied in choice.alternatives()["tied"].items()
        if tied
    ]
    robustness = request.robustness
    tried = [
        f"{label[0].lower()}{label[1:]} from {values.min():.3g} to {values.max():.3g}"
        for label, (_, values) in zip(
            request.doubts.values(), robustness.settings.items(), strict=True
        )
    ]
    cut = request.experiments.utility([*choice.given, *choice.steps.index])
    return {
        "What to do.": [
            advice,
            f"That is expected to rule out {cut:.1%} of what is now plausible.",
        ],
        "Why.": [worth],
        "Close calls.": rivals or ["No single exchange of experiments comes as close as a tie."],
        "If the assumptions are wrong.": [f"Tried: {'; '.join(tried)}.", *robustness.summary()],
        "Take care.": notes,
    }


def judgements(request: Request) -> dict[str, object]:
    """Return the assumptions that are the same for all candidates."""
    experiments, goal = request.experiments, request.goal
    assumed = experiments.assumptions
    law = "normal" if assumed.df is None else f"Student-t, {assumed.df:g} degrees of freedom"
    return {
        "Candidates": repr(experiments),
        "Criterion": str(request.criterion),
        **{name.capitalize(): value for name, value in request.composition.items()},
        "Errors": f"{law}; {'independent' if assumed.correlation is None else 'correlated'}",
        "Cutoff": assumed.cutoff,
        **{("Experiments" if k == "n" else k.capitalize()): value for k, value in goal.items()},
        "Observations drawn": assumed.draws,
        "Seed": str(assumed.seed),
    }


def details(request: Request) -> pd.DataFrame:
    """Return the ranking, with each candidate's errors and the cost of one repeat."""
    experiments = request.experiments
    errors, money = experiments.forecast.errors, experiments.forecast.costs[MONEY]
    columns = {"sd": errors.sd, "repeat_sd": errors.repeat_sd, "repeats": errors.repeats}
    return request.ranking.join(pd.DataFrame(columns | {"cost_sd": money.sd}, experiments.names))


def provenance(source: Path, options: dict[str, Any]) -> dict[str, str]:
    """Return the versions, and what identifies the data."""
    files = [Path(options[k]) for k in ("details", "inputs") if isinstance(options.get(k), str)]
    if source.is_dir():
        study = Study.open(source)
        found = facts.provenance(study, study.waves_until(None)[-1])
    else:
        found, files = {"Report made by": f"hmwidgets {__version__}"}, [source, *files]
    found.pop("Seed", None)
    return found | {f"SHA-256 of {p.name}": sha256(p.read_bytes()).hexdigest() for p in files}
