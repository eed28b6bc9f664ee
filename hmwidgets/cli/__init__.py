"""The ``hmw`` command: argument parsing and printing only.

The commands import lazily, so that ``hmw --help`` answers at once.
"""

import errno
from typing import Any

import click

from hmwidgets import __version__
from hmwidgets.cli import experiments, looking, sharing, waves
from hmwidgets.errors import InputError


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _Mistake(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            raise click.ClickException(
                f"{error}. No finished run is lost: fix this and give the same command again."
            ) from error


@click.group(
    cls=_Commands,
    commands=[
        *(waves.demo, waves.init, waves.propose, waves.add, waves.run, waves.update, waves.undo),
        *(looking.status, looking.screen, looking.sample, looking.predict, looking.serve),
        *(*sharing.COMMANDS, experiments.experiments),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def main() -> None:
    """Find the inputs of a slow simulator that fit your observations."""
