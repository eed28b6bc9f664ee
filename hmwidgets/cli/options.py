"""Arguments that several commands share, and writing their results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
lazy from concurrent.futures import Executor

import click
lazy import pandas as pd
lazy from distributed import Client

from hmwidgets.errors import InputError
lazy from hmwidgets.problem.table_file import to_csv
lazy from hmwidgets.study.folder import write_whole

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)

folder = click.argument("folder", type=PATH, metavar="DIR")
output = click.option(
    "-o", "--output", type=PATH, help="The CSV file to write; else it is printed."
)
wave = click.option("--wave", type=int, help="Stop at this wave, not at the last.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")


def design(command: Command) -> Command:
    """Add the options that shape a proposal."""
    methods = "space-filling, random, max-variance, optimal, v-optimal or d-optimal."
    replicates = "Runs at each input; by default, as the simulator's randomness needs."
    command = click.option("--replicates", type=int, help=replicates)(command)
    return click.option("--method", help=methods)(command)


def judgements(command: Command) -> Command:
    """Add the options that say how to cut. ``given`` turns their values into keywords."""
    options = (
        click.option("--rule", help="joint, max, second-max, third-max, credible or multivariate."),
        click.option("--budget", type=float, help="Share of matches the joint rule may lose."),
        click.option("--cutoffs", metavar="A,B,C", help="For the 1st, 2nd and 3rd maximum: ,3,2.9"),
        click.option("--only", "outputs", multiple=True, help="A target that counts; repeat it."),
        click.option("--dataset", "datasets", multiple=True, help="A dataset that counts."),
        click.option("--emulator", help="auto, process, linear or network."),
        click.option("--failures", help="Where runs fail: avoid, ignore or rule-out."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave."""
    stated = {name: value for name, value in options.items() if value not in (None, ())}
    if text := stated.get("cutoffs"):
        try:
            stated["cutoffs"] = [float(part) if part.strip() else None for part in text.split(",")]
        except ValueError:
            raise InputError(f"--cutoffs is {text!r}; give numbers such as 3,2.9.") from None
    return stated


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """Connect to a Dask scheduler, if one is named."""
    if address is None:
        yield None
        return
    try:
        client = Client(address, timeout=10)
    except ImportError:
        raise InputError("--scheduler needs Dask: install hmwidgets' extra 'cluster'.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def write_table(table: pd.DataFrame, path: Path | None, *, source: Path | None = None) -> None:
    """Write a table as CSV. It may not replace its ``source`` or a study's own files."""
    if path is None or str(path) == "-":
        click.echo(to_csv(table), nl=False)
        return
    path = path.resolve()
    own = [p for p in (path, *path.parents) if p.name in ("study.toml", "runs", "waves")]
    if any((p.parent / "study.toml").is_file() for p in own):
        raise InputError(f"{path} is among a study's own files. Write somewhere else.")
    if path.is_dir() or (source and path == source.resolve()):
        raise InputError(f"{path} is a folder, or the file being read. Name another file.")
    if path.exists() and not path.is_file():
        path.write_text(to_csv(table), encoding="utf-8")
    else:
        write_whole(path, to_csv(table))
    click.echo(f"Wrote {len(table):,} rows to {path}", err=True)
