"""A simulator that is another program, run without a shell in a folder of its own."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from hmwidgets.errors import InputError, suggestion
from hmwidgets.simulate.protocol import Job, Outcome, outcome_of


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
    process.wait()


@dataclass(frozen=True)
class Command:
    """Runs ``words`` with {inputs}, {outputs}, {seed} and each {name} filled in."""

    words: list[str]
    timeout: float | None = None
    batch: int = 1

    @classmethod
    def of(
        cls, template: str, inputs: Sequence[str], directory: Path, timeout: float | None = None
    ) -> Command:
        """Check a template. Its relative paths are taken from ``directory``."""
        try:
            words = shlex.split(template, posix=os.name != "nt")
        except ValueError as error:
            raise InputError(f"Cannot read the command {template!r}: {error}.") from error
        known = ["inputs", "outputs", "seed", *inputs]
        for name in re.findall(r"(?<!\$)\{(\w+)\}", template):
            if name not in known:
                raise InputError(
                    f"The command has {{{name}}}, which is no input.{suggestion(name, known)}"
                )
        if "{outputs}" not in template:
            raise InputError("The command must have {outputs}: the JSON file that it will write.")
        words = [str(directory / w) if os.path.isfile(directory / w) else w for w in words]
        if shutil.which(words[0]) is None:
            raise InputError(
                f"The command's program, {words[0]!r}, was not found or cannot be run."
            )
        return cls(words, timeout)

    @property
    def seeded(self) -> bool:
        return any("{seed}" in word for word in self.words)

    def __call__(self, jobs: list[Job]) -> list[Outcome]:
        return [self._run(job) for job in jobs]

    def _run(self, job: Job) -> Outcome:
        job.folder.mkdir(parents=True, exist_ok=True)
        given, written = job.folder / "inputs.json", job.folder / "outputs.json"
        given.write_text(json.dumps(job.inputs), encoding="utf-8")
        written.unlink(missing_ok=True)
        values = {"seed": job.seed, **job.inputs, "inputs": given, "outputs": written}
        field = re.compile("|".join(re.escape(f"{{{name}}}") for name in values))
        words = [field.sub(lambda found: str(values[found[0][1:-1]]), w) for w in self.words]
        log = job.folder / "log.txt"
        with log.open("ab") as stream:
            process = subprocess.Popen(
                words, cwd=job.folder, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream
            )
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return Outcome({}, f"it was stopped after {self.timeout:g} s")
            finally:
                if process.poll() is None:
                    _kill_with_children(process)
        if status:
            with log.open("rb") as stream:
                stream.seek(max(0, log.stat().st_size - 200))
                ending = stream.read().decode(errors="replace").strip()
            return Outcome({}, f"exit status {status}: {ending}")
        try:
            return outcome_of(json.loads(written.read_bytes()))
        except (OSError, ValueError) as error:
            return Outcome({}, f"it wrote no readable JSON to {{outputs}}: {error}")
