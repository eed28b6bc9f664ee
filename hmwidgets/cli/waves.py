"""Commands that make a study and move it on."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

import hmwidgets as hm
from hmwidgets.cli import options
from hmwidgets.cli.options import PATH, cluster, given, write_table
from hmwidgets.errors import InputError
lazy from hmwidgets.models.examples import example_study


@click.command()
@click.argument("name", default="sir")
@click.argument("folder", type=PATH, metavar="[DIR]", required=False)
def demo(name: str, folder: Path | None) -> None:
    """Run an example study, sir or arabidopsis, and write its reports."""
    study = example_study(name, folder, tell=lambda wave: click.echo(f"{wave}\n"))
    reports = study.report()
    program = shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "hmw" else "hmw"
    click.echo("Open the reports in a browser:")
    for path in reports:
        click.echo(f"  {path}")
    click.echo(
        f"Move the sliders with either of:\n  {program} serve {shlex.quote(str(study.path))}"
    )
    click.echo(f"  {program} lab {shlex.quote(str(study.path))}")


@click.command()
@options.folder
@click.option("--inputs", type=PATH, required=True, help="Table of name, lower, upper.")
@click.option("--targets", type=PATH, required=True, help="Table of name, value, sd.")
@click.option("--simulator", metavar="MODULE:FUNCTION", help="A Python simulator.")
@click.option("--command", metavar="TEMPLATE", help='As in "model {inputs} {outputs}".')
@click.option("--constraint", "constraints", multiple=True, help='As in "a + b <= 1".')
@click.option("--seed", type=int, help="Makes the study repeatable; else one is drawn.")
@options.judgements
def init(folder: Path, **choices: Any) -> None:
    """Make a study in a new folder."""
    study = hm.Study.create(folder, **given(choices))
    inputs, targets = len(study.inputs), len(study.targets)
    click.echo(f"Made {study.path} (inputs: {inputs}, targets: {targets}).")
    click.echo("Next: `hmw add` your runs, `hmw propose` a design, or `hmw run` the simulator.")


@click.command()
@options.folder
@click.option("-n", type=int, required=True, help="How many runs.")
@options.output
@options.design
def propose(folder: Path, n: int, output: Path | None, **choices: Any) -> None:
    """Write the inputs to run next."""
    study = hm.Study.open(folder)
    if study.volume().value == 0:
        click.echo(study.status()["summary"][-1], err=True)
    write_table(study.propose(n, **given(choices)), output)


@click.command()
@options.folder
@click.argument("runs", type=PATH, nargs=-1)
@click.option("--hold", is_flag=True, help="Store the runs, but do not close the wave yet.")
@options.scheduler
@options.judgements
def add(
    folder: Path, runs: tuple[Path, ...], hold: bool, scheduler: str | None, **choices: Any
) -> None:
    """Add tables of runs to any that are held, and close a wave."""
    study = hm.Study.open(folder)
    if hold and given(choices):
        raise InputError("Judgements belong to the command that closes the wave, not to --hold.")
    if hold:
        click.echo(f"New runs: {study.hold(*runs):,}. Held: {study.status()['held_runs']:,}.")
        return
    with cluster(scheduler) as executor:
        click.echo(study.add_wave(*runs, executor=executor, **given(choices)))


@click.command()
@options.folder
@click.option("--waves", default=1, help="How many more waves.")
@click.option("--runs", type=int, help="Runs in each; by default ten per input, at least 30.")
@click.option("--workers", default=1, help="Runs to make at once on this machine.")
@options.scheduler
@click.option("--timeout", type=float, help="Seconds after which a run counts as failed.")
@click.option("--retries", default=0, help="Further tries for a failed run.")
@options.design
@options.judgements
def run(folder: Path, scheduler: str | None, **choices: Any) -> None:
    """Propose, simulate and close waves. After an interruption it goes on where it stopped."""
    with cluster(scheduler) as executor:
        click.echo(hm.Study.open(folder).run(executor=executor, **given(choices)))


@click.command()
@options.folder
@click.option("--inputs", type=PATH, help="The new table of inputs.")
@click.option("--targets", type=PATH, help="The new table of targets.")
@click.option("--constraint", "constraints", multiple=True, help="Replaces the constraints.")
@options.judgements
def update(folder: Path, **choices: Any) -> None:
    """Change ranges, targets or judgements, and work the waves out again."""
    study = hm.Study.open(folder)
    study.update(**given(choices))
    click.echo(study)


@click.command()
@options.folder
def undo(folder: Path) -> None:
    """Remove the last wave. Its runs are kept, and held for the next."""
    study = hm.Study.open(folder)
    study.undo()
    click.echo(f"Waves left: {len(study.waves)}. `hmw add` closes a wave of the held runs.")
