"""Run a study's simulator over a design, storing each run as it ends."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pandas as pd

from hmwidgets.errors import InputError, listed, suggestion
from hmwidgets.progress import progress
from hmwidgets.simulate.command import Command
from hmwidgets.simulate.function import Function, import_name, load_function
from hmwidgets.simulate.protocol import Job, Outcome, Simulator
from hmwidgets.simulate.runner import Isolated, Retrying, run_jobs
from hmwidgets.study.definition import Definition, fingerprint
from hmwidgets.study.run_store import SEED, RunLog, RunStore

_FAILURES_BEFORE_GIVING_UP = 30


def describe(
    simulator: Callable[..., Any] | str | None, command: str | None, inputs: list[str], study: Path
) -> dict[str, Any]:
    """Check a simulator, and return its entry in study.toml: empty if it cannot be named."""
    if simulator is not None and command is not None:
        raise InputError("Give either a simulator function or a command, not both.")
    here = {"directory": os.path.relpath(Path.cwd(), study.resolve())}
    if command is not None:
        Command.of(command, inputs, Path.cwd())
        return {"command": command} | here
    if simulator is None:
        return {}
    function = load_function(simulator, Path.cwd()) if isinstance(simulator, str) else simulator
    Function.of(function, inputs)
    name = simulator if isinstance(simulator, str) else import_name(simulator)
    if name is None or name.startswith("hmwidgets."):
        return {"function": name} if name else {}
    return {"function": name} | here


def load(
    definition: Definition,
    given: Callable[..., Any] | str | None,
    study: Path,
    timeout: float | None,
) -> Simulator:
    """Return the simulator given in Python, or else the one that study.toml names."""
    entry, inputs = definition.simulator, definition.inputs.all_names
    directory = (study / entry.get("directory", ".")).resolve()
    if given is None and "command" in entry:
        return Command.of(entry["command"], inputs, directory, timeout)
    given = given or entry.get("function")
    if given is None:
        raise InputError(
            "This study has no simulator. Pass one, as in hm.Study.open(folder, simulator=f), "
            "or make the runs yourself: propose writes a design and add takes the results."
        )
    return Function.of(load_function(given, directory) if isinstance(given, str) else given, inputs)


def jobs_for(design: pd.DataFrame, done: pd.DataFrame, seed: int, folder: Path) -> list[Job]:
    """Return a job for each row of the design that is not among the runs ``done``."""
    first = int(fingerprint([int(seed), folder.name]), 16) % (2**31 - 10**6)
    design, finished = design.drop(columns=SEED, errors="ignore"), set()
    if SEED in done:
        finished = set(done[[*design.columns, SEED]].itertuples(index=False, name=None))
    rows: list[Any] = design.to_dict("records")
    jobs = [Job(row, first + k, folder / f"{k + 1:05d}") for k, row in enumerate(rows)]
    return [job for job in jobs if (*job.inputs.values(), job.seed) not in finished]


def _refuse_misnamed(missing: list[str], outcome: Outcome) -> None:
    """Stop at the first run, not after the last, if outputs and targets are named differently."""
    raise InputError(
        f"The simulator gave {listed(outcome.outputs, 12)} but nothing for the target "
        f"{listed(missing)}.{suggestion(missing[0], outcome.outputs)} Outputs are matched by name."
    )


def simulate(
    simulator: Simulator,
    jobs: list[Job],
    store: RunStore,
    targets: list[str],
    *,
    proven: bool,
    workers: int,
    executor: Executor | None,
    timeout: float | None,
    retries: int,
) -> None:
    """Make the runs. Unless the simulator is ``proven``, failures wait for its first success.

    A simulator that only fails has a bug, and must be given the same runs again once it is fixed.
    """
    with ExitStack() as stack:
        if isinstance(simulator, Function) and timeout and executor:
            raise InputError(
                "An executor cannot stop a function. Leave out timeout, or use workers."
            )
        if isinstance(simulator, Function) and not executor and (workers > 1 or timeout):
            simulator = stack.enter_context(closing(Isolated(simulator, timeout)))
        log = stack.enter_context(closing(RunLog(store)))
        bar = stack.enter_context(progress("Running the simulator", len(jobs), "run"))
        ended = run_jobs(Retrying(simulator, retries), jobs, workers, executor)
        waiting: list[tuple[Job, Outcome]] = []
        first = not proven
        for job, outcome in stack.enter_context(closing(ended)):
            waiting.append((job, outcome))
            proven = proven or not outcome.error
            bar.update()
            if not proven and len(waiting) >= min(len(jobs), _FAILURES_BEFORE_GIVING_UP):
                raise InputError(
                    f"The simulator failed in all of its first {len(waiting)} runs, which were not "
                    f"stored. The first was at {waiting[0][0].inputs}: {waiting[0][1].error}"
                )
            if first and outcome.outputs:
                first = False
                missing = [name for name in targets if name not in outcome.outputs]
                if missing and (len(missing) == len(targets) or outcome.outputs.keys() - targets):
                    _refuse_misnamed(missing, outcome)
            while proven and waiting:
                job, outcome = waiting.pop(0)
                log.append(job.inputs | outcome.outputs | job.inputs, job.seed, outcome.error)
