"""Commands that hand a study to a reader: reports, JupyterLab and Binder."""

import sys
from pathlib import Path

import click

import hmwidgets as hm
from hmwidgets.cli import options
from hmwidgets.cli.options import PATH
lazy from hmwidgets.report.binder import export, prepare
lazy from hmwidgets.report.lab import open_lab
lazy from hmwidgets.report.template import copy_template


@click.command()
@options.folder
@click.option("--wave", type=int, help="This wave alone; else all, and the whole study.")
@click.option("--template", type=PATH, help="Your own papermill notebook.")
def report(folder: Path, wave: int | None, template: Path | None) -> None:
    """Write reports, each as a notebook and as one HTML file."""
    # jsonschema would spend over a second on this optional parser, which notebooks never need.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    for path in hm.Study.open(folder).report(wave, template=template):
        click.echo(path)


@click.command()
@click.argument("name")
@click.argument("file", type=PATH)
def template(name: str, file: Path) -> None:
    """Copy a report's template, such as wave or study, for you to edit."""
    click.echo(copy_template(name, file))


@click.command(context_settings={"ignore_unknown_options": True})
@options.folder
@click.argument("rest", nargs=-1, type=click.UNPROCESSED, metavar="[JUPYTER OPTIONS]")
def lab(folder: Path, rest: tuple[str, ...]) -> None:
    """Open JupyterLab on a notebook that explores the study.

    Options after DIR, such as --no-browser or --port 8890, go to JupyterLab.
    """
    open_lab(folder, rest)


@click.command()
@options.folder
@click.argument("destination", type=PATH, metavar="[NEW]", required=False)
@click.option(
    "--prepare", "preparing", is_flag=True, help="For postBuild: add the app to this Jupyter."
)
def binder(folder: Path, destination: Path | None, preparing: bool) -> None:
    """Copy the study into a folder that you can push, and open on Binder."""
    study = hm.Study.open(folder)
    if preparing:
        prepare(study)
        return
    click.echo(f"Wrote {export(study, destination)}. Its README.md says how to publish it.")
    click.echo("Anyone will then be able to read all of the study's targets and runs.")


COMMANDS = [report, template, lab, binder]
