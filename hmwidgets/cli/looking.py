"""Commands that show a study without changing its runs or waves."""

import json
from pathlib import Path

import click

import hmwidgets as hm
from hmwidgets.cli import options
from hmwidgets.cli.options import PATH, write_table
lazy from hmwidgets.apps import serving
lazy from hmwidgets.match.volume import share
lazy from hmwidgets.study.status import saved_status

_points = click.argument("points", type=PATH)


@click.command()
@options.folder
@click.option("--json", "as_json", is_flag=True, help="Print it for a program to read.")
def status(folder: Path, as_json: bool) -> None:
    """Say where the study stands, and what to do next."""
    found = saved_status(folder) or hm.Study.open(folder).status()
    if as_json:
        click.echo(json.dumps(found, indent=1))
        return
    if found["waves"]:
        click.echo("wave    runs  failed  matches    volume  rule")
    for w in found["waves"]:
        counts = f"{w['number']:4} {w['runs']:7,} {w['failed']:7,} {w['matches']:8,}"
        click.echo(f"{counts} {share(w['volume']):>9}  {w['rule']}")
    if found["held_runs"]:
        click.echo(f"Runs held for the next wave: {found['held_runs']:,}")
    click.echo("\n".join(["", *found["summary"]]))


@click.command()
@options.folder
@_points
@options.output
@options.wave
def screen(folder: Path, points: Path, output: Path | None, wave: int | None) -> None:
    """Say which rows of a table of points are plausible."""
    study = hm.Study.open(folder)
    table = study.definition.inputs.table_of(points)
    verdicts = study.screen(table, wave=wave)
    table = table.rename(columns={name: f"{name} (input)" for name in verdicts})
    write_table(table.join(verdicts), output, source=points)


@click.command()
@options.folder
@_points
@options.output
@options.wave
def predict(folder: Path, points: Path, output: Path | None, wave: int | None) -> None:
    """Write the mean and sd of every output at each row of a table of points."""
    study = hm.Study.open(folder)
    table = study.definition.inputs.table_of(points)
    mean, sd = study.predict(table, wave=wave)
    write_table(table.join([mean, sd.add_suffix(" (sd)")]), output, source=points)


@click.command()
@options.folder
@click.option("-n", default=1000, help="How many points.")
@options.output
@options.wave
@click.option("--seed", default=0, help="Another seed gives another sample.")
def sample(folder: Path, n: int, output: Path | None, wave: int | None, seed: int) -> None:
    """Write points drawn uniformly from the plausible region."""
    study = hm.Study.open(folder)
    if study.volume(wave=wave).value == 0:
        click.echo(study.status()["summary"][-1], err=True)
    write_table(study.sample(n, wave=wave, seed=seed), output)


@click.command()
@options.folder
@click.option("--port", type=click.IntRange(0, 65535), default=5006, help="0 picks a free one.")
@click.option("--address", default="127.0.0.1", help="Another shows the study to other machines.")
@click.option("--prefix", default="", help="The path under which a proxy serves it.")
@click.option("--origin", "origins", multiple=True, help="A further host that may embed it.")
@click.option("--show", is_flag=True, help="Open it in a browser.")
def serve(
    folder: Path, port: int, address: str, prefix: str, origins: tuple[str, ...], show: bool
) -> None:
    """Serve the explorer to a browser."""
    study = hm.Study.open(folder)
    serving.serve(
        study, port=port, address=address, show=show, prefix=prefix, origins=list(origins)
    )
