"""A simulator that is a Python function."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hmwidgets.errors import InputError, listed
from hmwidgets.simulate.protocol import Job, Outcome, outcome_of


def vectorised[AnyFunction: Callable[..., Any]](function: AnyFunction) -> AnyFunction:
    """Mark a simulator that takes a DataFrame of many runs and returns a column per output."""
    vars(function)["is_vectorised"] = True
    return function


def import_name(function: Callable[..., Any]) -> str | None:
    """Return MODULE:FUNCTION, or None if another process could not import the function."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is function
    return f"{module}:{name}" if found else None


def load_function(name: str, directory: Path) -> Callable[..., Any]:
    """Import MODULE:FUNCTION, looking in ``directory`` too."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise InputError(f"The simulator {name!r} must have the form MODULE:FUNCTION.")
    home = str((directory / module).parent if module.endswith(".py") else directory)
    if home not in sys.path:
        sys.path.insert(0, home)
    try:
        stem = Path(module).stem if module.endswith(".py") else module
        function: Callable[..., Any] = getattr(importlib.import_module(stem), attribute)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(f"Cannot load the simulator {name!r}: {error!r}") from error
    return function


@dataclass(frozen=True)
class Function:
    """Calls ``function(a=..., b=...)`` if its parameters are the inputs, else ``function(dict)``.

    A parameter named ``seed`` gets the run's seed.
    """

    function: Callable[..., Any]
    by_keyword: bool
    seeded: bool

    @classmethod
    def of(cls, function: Callable[..., Any], inputs: Sequence[str]) -> Function:
        """Work out how ``function`` wants to be called."""
        if not callable(function):
            raise InputError(f"The simulator must be a function, not {function!r}.")
        signature = inspect.signature(function)
        seed = {"seed": 0} if "seed" in signature.parameters and "seed" not in inputs else {}
        by_keyword = dict.fromkeys(inputs, 0.0)
        for arguments, keywords in (((), by_keyword), ((by_keyword,), {})):
            try:
                signature.bind(*arguments, **keywords, **seed)
            except TypeError:
                continue
            return cls(function, bool(keywords), bool(seed))
        raise InputError(
            f"The simulator takes {signature}, which does not fit the inputs {listed(inputs)}. "
            "Give it a parameter for each input, or one parameter for a dict of them all."
        )

    @property
    def batch(self) -> int:
        return 1000 if getattr(self.function, "is_vectorised", False) else 1

    def _call(self, inputs: Any, seed: Any) -> Any:
        extra = {"seed": seed} if self.seeded else {}
        return (
            self.function(**inputs, **extra) if self.by_keyword else self.function(inputs, **extra)
        )

    def __call__(self, jobs: list[Job]) -> list[Outcome]:
        try:
            if self.batch == 1:
                return [outcome_of(self._call(dict(jobs[0].inputs), jobs[0].seed))]
            points = pd.DataFrame([job.inputs for job in jobs])
            result = pd.DataFrame(self._call(points, [job.seed for job in jobs]))
            if len(result) != len(jobs):
                raise ValueError(f"it gave {len(result)} rows for {len(jobs)} runs")
            return [outcome_of(row) for row in result.to_dict("records")]
        except (Exception, SystemExit) as error:
            if len(jobs) == 1:
                return [Outcome({}, f"{type(error).__name__}: {error}")]
        # One bad input must not cost the rest of its batch.
        return self(jobs[: len(jobs) // 2]) + self(jobs[len(jobs) // 2 :])
