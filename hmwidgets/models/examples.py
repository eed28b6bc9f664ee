"""Whole studies of the example simulators."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from hmwidgets.errors import InputError, require_choice
from hmwidgets.study.study import Study
from hmwidgets.study.wave import Wave

RUNS_BY_WAVE = {"sir": [30, 90, 90], "arabidopsis": [500] * 20}


def example_study(
    name: str = "sir",
    folder: str | os.PathLike[str] | None = None,
    *,
    waves: int | None = None,
    tell: Callable[[Wave], object] = repr,
) -> Study:
    """Return the example's study, making whichever of its waves ``folder`` does not have yet."""
    require_choice("The example", name, RUNS_BY_WAVE)
    model, path = import_module(f"hmwidgets.models.{name}"), Path(folder or f"{name}-study")
    if (path / "study.toml").exists():
        study = Study.open(path)
        if study.definition.simulator.get("function") != f"{model.__name__}:simulate":
            raise InputError(f"{path} holds another study than {name!r}. Choose another folder.")
    else:
        study = Study.create(path, model.INPUTS, model.TARGETS, simulator=model.simulate, seed=1)
    for runs in RUNS_BY_WAVE[name][len(study.waves) : waves]:
        tell(study.run(1, runs))
    return study
