"""The command that ranks and chooses real experiments."""

from pathlib import Path
from typing import Any

import click

from hmwidgets.cli import options
from hmwidgets.cli.options import PATH, write_table
from hmwidgets.errors import InputError
lazy from hmwidgets.report.experiment import write_experiment_report
lazy from hmwidgets.study.experiment_request import Request

_SHOWN = 15


def _plain(given: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were stated, as values that a notebook can be given."""
    plain = {name: v for name, v in options.given(given).items() if v is not False}
    plain |= {name: str(v.resolve()) for name, v in plain.items() if isinstance(v, Path)}
    if "control" in plain:
        name, settings = plain["control"]
        try:
            plain["control"] = {name: [float(setting) for setting in settings.split(",")]}
        except ValueError:
            raise InputError(f"--control has {settings!r}; give numbers such as 1,10.") from None
    return plain


@click.command()
@click.argument("folder", type=PATH, metavar="DIR_OR_TABLE")
@click.option("--sd", type=float, help="The error that repeats do not reduce.")
@click.option("--details", type=PATH, help="A table of each candidate's name, sd, cost and so on.")
@click.option("--candidate", "candidates", multiple=True, help="A candidate; repeat it.")
@click.option("--source", help="For a study: emulators (the default), simulators or runs.")
@click.option("--points", type=int, help="For a study: how many points of the region.")
@click.option("--control", type=(str, str), metavar="INPUT A,B,C", help="An input that you set.")
@click.option("--inputs", type=PATH, help="For a table: the inputs among its columns.")
@click.option("--repeat-sd", type=float, help="The error of one repeat.")
@click.option("--repeats", type=int, help="How many repeats are averaged.")
@click.option("--cutoff", type=float, help="The implausibility that rules out; 3 by default.")
@click.option("--df", type=float, help="Degrees of freedom, for Student-t errors.")
@click.option("--correlation", type=float, help="Between the errors of any two experiments.")
@click.option("--resolve", multiple=True, help="An input or output to learn about; repeat it.")
@click.option("--mix", type=float, help="The weight of that, against the space cut out.")
@click.option(
    "--favour",
    type=(str, float, float, float),
    multiple=True,
    metavar="INPUT LOWER UPPER WEIGHT",
    help="A range that counts for more.",
)
@click.option("--ramp", type=(float, float), help="Implausibilities worth nothing, and all.")
@click.option("--transform", help="linear, log, log-remaining, power or shifted-power.")
@click.option("--alpha", type=float, help="The transform's parameter.")
@click.option("--gamma", type=int, help="The power of shifted-power.")
@click.option("--cost-power", type=float, help="Divide the utility by the cost to this power.")
@click.option("-n", type=int, help="Choose a set of this many.")
@click.option("--given", multiple=True, help="An experiment already decided on; repeat it.")
@click.option("--budget", type=float, help="Choose the best set for this cost.")
@click.option("--certainty", type=float, help="The chance that it must be within budget.")
@click.option("--reach", type=float, help="Choose the cheapest set with this utility.")
@click.option("--repeat", is_flag=True, help="Let a candidate be chosen again.")
@click.option("--shared-control", is_flag=True, help="One setting for all that are chosen.")
@click.option("--search", help="forward, stepwise, swaps or exhaustive.")
@click.option("--draws", type=int, help="How many observations to simulate.")
@click.option("--seed", type=int, help="Another seed gives other points and draws.")
@click.option("-o", "--output", type=PATH, help="Write the whole ranking, or the set, as CSV.")
@click.option("--report", is_flag=True, help="Also write a report, as a notebook and as HTML.")
def experiments(folder: Path, output: Path | None, report: bool, **given: Any) -> None:
    """Rank the experiments that could be made next, or choose a set of them.

    The candidates are a study's outputs that have no target, or the columns of a table that has a
    row per plausible input.
    """
    plain = _plain(given)
    request = Request.of(folder, plain)
    if set(request.goal) - {"given"}:
        table, notes = request.choice.steps, request.choice.summary()
    else:
        table = request.ranking
        notes = [f"Criterion: {request.criterion}. Ties share a rank.", *table.attrs["notes"]]
    if output is None:
        shown = len(table) if request.goal.get("n") else _SHOWN
        click.echo(table.head(shown).reset_index().to_string(index=False, float_format="%.4f"))
        notes += [f"-o writes all {len(table):,} rows."] * (len(table) > shown)
    else:
        write_table(table.reset_index(), output, source=folder)
    click.echo("\n".join([f"{request.experiments}.", *notes]), err=output is not None)
    if report:
        click.echo(write_experiment_report(folder, **plain), err=output is not None)
