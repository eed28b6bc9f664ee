"""The study folder. Each file appears whole or not at all, and one writer works at a time."""

import hashlib
import io
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import tomli_w
lazy from filelock import FileLock, Timeout

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError
from hmwidgets.study.definition import Definition, fingerprint
from hmwidgets.study.record import WaveRecord


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace ``path`` in one step, so that a crash leaves the old file or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to make sense of a study's file into a message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} is missing or damaged ({type(error).__name__}: {error}). "
            "Restore it from a copy or, if the study was changed elsewhere, open it again."
        ) from error


class Folder:
    """Reads and writes study.toml and waves/."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.definition_path = self.path / "study.toml"
        self._lock: Any = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the study against other writers. The system frees it if this process dies."""
        self._lock = self._lock or FileLock(self.path / ".lock", timeout=0)
        try:
            held = self._lock.acquire()
        except Timeout:
            raise InputError(
                f"Another process is changing the study {self.path}. Wait for it, or stop it."
            ) from None
        with held:
            yield

    def read_definition(self) -> Definition:
        if not self.definition_path.is_file():
            raise InputError(
                f"{self.path} is not a study: it has no study.toml. "
                "Make one with `hmw init` or hm.Study.create."
            )
        with reading(self.definition_path):
            text = self.definition_path.read_text("utf-8-sig")
            return Definition.from_document(tomllib.loads(text))

    def write_definition(self, definition: Definition) -> None:
        write_whole(self.definition_path, tomli_w.dumps(definition.document()))

    def wave_path(self, number: int) -> Path:
        return self.path / "waves" / f"{number:02d}"

    def read_records(self) -> list[WaveRecord]:
        """Return the finished waves: those that have a wave.json."""
        finished = [p.parent.name for p in self.path.glob("waves/*/wave.json")]
        records = []
        for number in range(1, max((int(n) for n in finished if n.isdigit()), default=0) + 1):
            with reading(path := self.wave_path(number) / "wave.json"):
                records.append(WaveRecord(**json.loads(path.read_bytes())))
        return records

    def write_wave(self, record: WaveRecord, layout: Any, arrays: dict[str, Floats]) -> WaveRecord:
        """Save the arrays under a name of their own, then the wave.json that points to them."""
        folder, buffer, text = self.wave_path(record.number), io.BytesIO(), json.dumps(layout)
        np.savez(buffer, allow_pickle=False, **arrays)
        contents = hashlib.sha256(text.encode())
        for array in arrays.values():
            contents.update(array.tobytes())
        record = replace(record, arrays=contents.hexdigest()[:12])
        write_whole(folder / f"arrays-{record.arrays}.npz", buffer.getvalue())
        write_whole(folder / f"emulators-{record.arrays}.json", text)
        write_whole(folder / "wave.json", json.dumps(asdict(record), indent=1, ensure_ascii=False))
        self._sweep(folder, record.arrays)
        return record

    def read_arrays(self, record: WaveRecord) -> tuple[Any, dict[str, Floats]]:
        """Return a wave's emulator layout and arrays."""
        folder = self.wave_path(record.number)
        with reading(path := folder / f"arrays-{record.arrays}.npz"), path.open("rb") as stream:
            arrays = dict(np.load(stream, allow_pickle=False))
        with reading(path := folder / f"emulators-{record.arrays}.json"):
            return json.loads(path.read_bytes()), arrays

    def remove_wave(self, number: int) -> None:
        """Remove a wave's results. Its runs stay in runs/."""
        (self.wave_path(number) / "wave.json").unlink()
        self._sweep(self.wave_path(number), "none")

    @staticmethod
    def _sweep(folder: Path, keep: str) -> None:
        for pattern in ("arrays-*.npz", "emulators-*.json", ".*.partial"):
            for path in folder.glob(pattern):
                if keep not in path.name:
                    path.unlink()


def wave_basis(definition: Definition, earlier: list[WaveRecord]) -> str:
    """Return the hash that the wave after ``earlier`` has if it is up to date."""
    return fingerprint(
        [definition.basis(), [(r.basis, r.arrays, r.threshold) for r in earlier[-1:]]]
    )


def count_current(definition: Definition, records: list[WaveRecord]) -> int:
    """Return how many waves, from the first, still follow from the definition."""
    stale = (k for k, r in enumerate(records) if r.basis != wave_basis(definition, records[:k]))
    return next(stale, len(records))
