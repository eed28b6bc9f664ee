"""Commands that hand a study to a reader: reports, JupyterLab and Binder."""

from pathlib import Path

import click

import hmwidgets as hm
from hmwidgets.cli import options
from hmwidgets.cli.options import PATH


@click.command()
@options.folder
@click.option("--wave", type=int, help="This wave alone; else all, and the whole study.")
@click.option("--template", type=PATH, help="Your own papermill notebook.")
def report(folder: Path, wave: int | None, template: Path | None) -> None:
    """Write reports, each as a notebook and as one HTML file."""
    for path in hm.Study.open(folder).report(wave, template=template):
        click.echo(path)


COMMANDS = [report]
