"""Make many runs, here or on an executor, and hand each over as soon as it ends."""

import threading
from collections.abc import Generator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    ThreadPoolExecutor,
    as_completed,
)
from contextlib import ExitStack
from dataclasses import dataclass

lazy from loky import ProcessPoolExecutor

from hmwidgets.simulate.protocol import Job, Outcome, Simulator


@dataclass(frozen=True)
class Retrying:
    """Gives each failed run more tries."""

    simulator: Simulator
    retries: int

    @property
    def batch(self) -> int:
        return self.simulator.batch

    @property
    def seeded(self) -> bool:
        return self.simulator.seeded

    def __call__(self, jobs: list[Job]) -> list[Outcome]:
        outcomes = self.simulator(jobs)
        for _ in range(self.retries):
            for k in [k for k, outcome in enumerate(outcomes) if outcome.error]:
                outcomes[k] = self.simulator([jobs[k]])[0]
        return outcomes


class Isolated:
    """Gives each calling thread a process of its own, so a crash or a hang costs only that run."""

    def __init__(self, simulator: Simulator, timeout: float | None) -> None:
        self.simulator, self.timeout, self.batch = simulator, timeout, simulator.batch
        self.seeded = simulator.seeded
        self._processes: dict[int, Executor] = {}

    def __call__(self, jobs: list[Job]) -> list[Outcome]:
        thread = threading.get_ident()
        if thread not in self._processes:
            self._processes[thread] = ProcessPoolExecutor(1)
            # Starting up and importing the simulator do not count against a run's time.
            self._processes[thread].submit(bool, self.simulator).result()
        try:
            future = self._processes[thread].submit(self.simulator, jobs)
            return future.result(self.timeout and self.timeout * len(jobs))
        except TimeoutError:
            reason = f"it was stopped after {self.timeout:g} s"
        except BrokenExecutor:
            reason = "its process died"
        self._stop(thread)
        if len(jobs) == 1:
            return [Outcome({}, reason)]
        return self(jobs[: len(jobs) // 2]) + self(jobs[len(jobs) // 2 :])

    def _stop(self, thread: int) -> None:
        if process := self._processes.pop(thread, None):
            process.shutdown(kill_workers=True)  # type: ignore[call-arg]

    def close(self) -> None:
        """End the processes, and any runs in them."""
        for thread in list(self._processes):
            self._stop(thread)


def run_jobs(
    simulator: Simulator, jobs: list[Job], workers: int = 1, executor: Executor | None = None
) -> Generator[tuple[Job, Outcome]]:
    """Yield each job with its outcome, in the order in which they end."""
    size = max(1, min(simulator.batch, -(-len(jobs) // (8 if executor else workers))))
    batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    if executor is None and workers == 1:
        for batch in batches:
            yield from zip(batch, simulator(batch), strict=True)
        return
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(workers)
            stack.callback(executor.shutdown, wait=False)
        futures = {executor.submit(simulator, batch): batch for batch in batches}
        stack.callback(lambda: [future.cancel() for future in futures])
        broken = None
        for future in as_completed(futures):
            try:
                outcomes = future.result()
            except Exception as error:  # the executor's own fault: runs that did end still count
                # Dask gives up on a run only after it has killed several workers in turn.
                if type(error).__name__ != "KilledWorker":
                    broken = error
                    continue
                outcomes = [Outcome({}, "its process died")] * len(futures[future])
            yield from zip(futures[future], outcomes, strict=True)
        if broken:
            raise OSError(f"The executor failed to make some runs: {broken!r}") from broken
