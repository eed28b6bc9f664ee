"""The observations to match, in each of the forms that a row of the targets table may take."""

from dataclasses import dataclass, replace
from math import isinf, isnan, log, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_choice
from hmwidgets.problem.correlations import CORRELATIONS, read_correlations
from hmwidgets.problem.goals import Goals
from hmwidgets.problem.table import Source, Table, rows_by_name

MOST_OUTPUTS = 20_000
_NUMBERS = ("value", "sd", "variance", "lower", "upper", "bias", "discrepancy_sd", "cutoff")
_COLUMNS = ("name", *_NUMBERS, "dataset", "trend")
_SYNONYMS = {
    r"sigma|std|st_?dev|std_?dev|sdev|s\.d\.?|se|error|err|uncertainty|standard.deviation": "sd",
    "var": "variance",
    "disc|disc_.*|.*discrep.*|model.error": "discrepancy_sd",
    "min|minimum|low|lo|lower.bound": "lower",
    "max|maximum|high|hi|upper.bound": "upper",
    "threshold": "cutoff",
}


# Log ratios: a change by 20% to tenfold, or by less than 40% (Jackson 2018, section 4.4.3).
_TRENDS = {"up": (1.2, 10.0), "down": (0.1, 1 / 1.2), "no change": (1 / 1.4, 1.4)}


class _Row(NamedTuple):
    """One row's numbers, with NaN where a cell is empty."""

    value: float
    sd: float
    variance: float
    lower: float
    upper: float
    bias: float
    discrepancy_sd: float
    cutoff: float


def _measurement_sd(row: _Row) -> float:
    for name in ("sd", "variance", "discrepancy_sd"):
        if getattr(row, name) < 0:
            raise InputError(f"{name} is negative ({getattr(row, name):g}); it must be 0 or more.")
    if abs(row.sd - sqrt(row.variance)) > 1e-3 * row.sd:
        raise InputError("sd and variance disagree. Give only one of them.")
    return sqrt(row.variance) if isnan(row.sd) else row.sd


def _with_trend(row: _Row, trend: str) -> _Row:
    if not trend:
        return row
    trend = " ".join(trend.lower().replace("-", " ").replace("_", " ").split())
    require_choice("the trend", trend, _TRENDS)
    if not all(map(isnan, row[:5])):
        raise InputError("a trend sets the interval itself. Leave out its value, sd and bounds.")
    return row._replace(lower=log(_TRENDS[trend][0]), upper=log(_TRENDS[trend][1]))


def _observation(row: _Row) -> tuple[float, float, float]:
    """Return the row's z, its measurement sd, and its side."""
    sd = _measurement_sd(row)
    if any(map(isinf, row)):
        raise InputError("its numbers must be finite.")
    if row.cutoff <= 0:
        raise InputError(f"cutoff is {row.cutoff:g}; it must be positive.")
    if row.lower >= row.upper:
        raise InputError(f"lower ({row.lower:g}) must be less than upper ({row.upper:g}).")
    if not isnan(width := row.upper - row.lower):
        centre = (row.lower + row.upper) / 2
        if abs(row.value - centre) > 1e-3 * width or abs(sd - width / 6) > 1e-3 * width:
            raise InputError(
                f"the interval means value {centre:g} and sd {width / 6:g}, which disagrees with "
                "the value or sd given. Keep either the interval, or the value and its sd."
            )
        return centre, width / 6, 0
    if not (isnan(row.lower) and isnan(row.upper)):
        if not isnan(row.value):
            raise InputError("it has both a value and one bound. Keep only one of them.")
        sd = 0.0 if isnan(sd) else sd
        return (row.upper, sd, -1) if isnan(row.lower) else (row.lower, sd, 1)
    if isnan(row.value):
        raise InputError("it needs a value with an sd or variance, or else lower, upper or both.")
    if isnan(sd):
        raise InputError("its value needs an sd or a variance. Write 0 if it has no error.")
    return row.value, sd, 0


def _numbers(table: Table) -> Floats:
    """Read the numeric columns. An error such as "5%" is a share of the row's value or bound."""
    for name in _NUMBERS:
        # Read as empty, it would silently take away an error or a bound.
        for row in (k for k, text in enumerate(table.text(name)) if text.startswith("#")):
            raise InputError(
                f"{table.at(row)}, column {name!r}, holds a spreadsheet formula that failed. "
                "Correct it, or leave the cell empty."
            )
    cells, relative = table.cells.copy(), {}
    for name in {"sd", "discrepancy_sd"} & set(cells.columns):
        relative[name] = np.array([text.endswith("%") for text in table.text(name)])
        cells[name] = [c.strip(" %") if isinstance(c, str) else c for c in cells[name]]
    numbers = pd.DataFrame(replace(table, cells=cells).numbers(_NUMBERS), columns=_NUMBERS)
    numbers["lower"] = numbers["lower"].replace(-np.inf, np.nan)
    numbers["upper"] = numbers["upper"].replace(np.inf, np.nan)
    size = numbers["value"].fillna(numbers[["lower", "upper"]].mean(axis=1)).abs()
    for name, rows in relative.items():
        numbers.loc[rows, name] *= size[rows] / 100
    return numbers.to_numpy()


@dataclass(frozen=True)
class Targets:
    """Each observed output's value or bound, errors, cutoff and dataset. See ``Goals``.

    ``value`` has any known bias added. ``correlations`` are those of the measurement errors and
    of the discrepancies.
    """

    names: list[str]
    value: Floats
    sd: Floats
    side: Floats
    discrepancy_sd: Floats
    cutoff: Floats
    datasets: list[str]
    notes: dict[str, list[str]]
    correlations: tuple[Floats, Floats] | None = None

    @classmethod
    def read(cls, source: Source) -> Targets:
        """Read and check a table of targets."""
        source = rows_by_name(source, "targets", ())
        table = Table.read(source, "targets", _COLUMNS, ragged=True).named(_COLUMNS)
        table.require_rows(MOST_OUTPUTS)
        table.require(["name"])
        paired = [name for name in table.cells.columns if name.startswith(CORRELATIONS)]
        others = replace(table, cells=table.cells.drop(columns=paired)).notes(_COLUMNS, _SYNONYMS)
        notes = {name: table.text(name) for name in [*others, *paired]}
        applied = [name for name in ("bias", "trend") if name in table.cells]
        notes |= {f"{name} already applied": table.text(name) for name in applied}
        names, numbers, trends, observations = (
            table.names(),
            _numbers(table),
            table.text("trend"),
            [],
        )
        for k, row in enumerate(numbers.tolist()):
            try:
                observations.append(_observation(_with_trend(_Row(*row), trends[k])))
            except InputError as error:
                raise InputError(f"{table.at(k)}, target {names[k]!r}: {error}") from None
        value, sd, side = np.array(observations, float).T
        discrepancy, cutoff = np.nan_to_num(numbers[:, -2]), np.nan_to_num(numbers[:, -1], nan=3.0)
        value += np.nan_to_num(numbers[:, -3])
        datasets, correlations = table.text("dataset"), read_correlations(table, paired)
        return cls(names, value, sd, side, discrepancy, cutoff, datasets, notes, correlations)

    @property
    def goals(self) -> Goals:
        total, correlation = np.hypot(self.sd, self.discrepancy_sd), None
        if self.correlations:
            parts = np.stack([self.sd, self.discrepancy_sd]) / np.where(total > 0, total, 1)
            correlation = np.einsum("ki,kij,kj->ij", parts, self.correlations, parts)
        return Goals(self.value, total, self.cutoff, self.side, correlation)

    def table(self) -> pd.DataFrame:
        """Return the table that ``read`` would turn into these targets."""
        value, lower, upper = (np.where(self.side == k, self.value, np.nan) for k in (0, 1, -1))
        columns = {
            "name": self.names,
            "value": value,
            "sd": self.sd,
            "lower": lower,
            "upper": upper,
        }
        columns |= {"discrepancy_sd": self.discrepancy_sd, "cutoff": self.cutoff}
        return pd.DataFrame(columns | {"dataset": self.datasets} | self.notes)
