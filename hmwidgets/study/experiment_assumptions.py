"""The user's judgements about the candidates' errors and costs, and a table that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.errors import InputError, require_count, suggestion
from hmwidgets.experiments.costs import MONEY, Costs
from hmwidgets.experiments.forecast import Forecast
from hmwidgets.experiments.setting import Errors, require_number
from hmwidgets.problem.table import Source, Table, rows_by_name
from hmwidgets.study.experiment_candidates import MOST_CANDIDATES, MOST_CELLS, Candidates, key

_NUMBERS = ("sd", "repeat_sd", "repeats", "cost", "cost_sd")
_COLUMNS = ("name", *_NUMBERS, "group")
_SYNONYMS = {"sigma|std|st_?dev|se|error|var|variance|discrep.*": "sd", "price": "cost"}
_PREFIXES = {"setup:": "setups", "cost:": "other_costs"}
# Past this many errors from end to end, rounding would decide which points survive.
_WIDEST = 1e12


@dataclass(frozen=True)
class Assumptions:
    """Each value below is one for all, {name: value}, a Series or a function of the name.

    sd
        The error that repeats do not reduce: discrepancy and systematic error together.
    repeat_sd, repeats
        The error of one repeat, and how many are averaged when the candidate is chosen.
    cost, cost_sd
        The cost of one repeat, and how uncertain that is.
    setups
        {set-up: value}: paid once, however many of the chosen candidates need it.
    other_costs
        {kind: value}: costs of one repeat that are not money.
    groups
        A label, by which errors and costs can be varied together.

    ``df`` makes the errors Student-t. ``correlation``, between the ``sd`` parts, is one number or a
    square table. ``draws`` observations are simulated where there is no closed form.
    """

    sd: Any = None
    repeat_sd: Any = 0.0
    repeats: Any = 1
    cost: Any = 1.0
    cost_sd: Any = 0.0
    setups: Mapping[str, Any] = field(default_factory=dict)
    other_costs: Mapping[str, Any] = field(default_factory=dict)
    groups: Any = ""
    cutoff: float = 3.0
    df: float | None = None
    correlation: Any = None
    draws: int = 4000
    seed: int = 0

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Assumptions:
        """Check the names of assumptions."""
        known = [item.name for item in fields(cls)]
        for name in given.keys() - set(known):
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        return cls(**given)

    def _mixing(self, candidates: Candidates) -> Floats | None:
        if self.correlation is None:
            return None
        matrix = np.eye(len(candidates.names))
        if isinstance(self.correlation, pd.DataFrame):
            table = self.correlation.rename(index=key, columns=key)
            if sorted(table.index) != sorted(table.columns) or not table.index.is_unique:
                raise InputError("The correlation needs the same candidates as rows and columns.")
            places = candidates.positions(table.columns)
            numbers = table.loc[table.columns].apply(pd.to_numeric, errors="coerce")
            matrix[np.ix_(places, places)] = numbers
        else:
            require_number("A correlation that is not a table", self.correlation)
            matrix += self.correlation * (1 - matrix)
        if not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
            raise InputError("The correlation must be full and symmetric, with 1 on its diagonal.")
        scales, axes = np.linalg.eigh(matrix)
        if scales[0] < -1e-8:
            raise InputError(
                f"No errors can have these correlations: an eigenvalue is {scales[0]:.3g}. "
                "Move them towards 0."
            )
        return None if np.allclose(scales, 1) else (axes * np.sqrt(scales.clip(0))) @ axes.T

    def _errors(self, candidates: Candidates) -> Errors:
        require_number("The cutoff", self.cutoff, above=0)
        if self.cutoff > 100:
            raise InputError(
                f"The cutoff is {self.cutoff:g}; it counts errors, and is at most 100."
            )
        if self.df is not None:
            require_number("df, for errors that have a variance,", self.df, above=2)
        errors = Errors(
            candidates.numbers("sd", 0.0 if self.sd is None else self.sd),
            candidates.numbers("repeat_sd", self.repeat_sd, 0.0),
            candidates.numbers("repeats", self.repeats, 1),
            float(self.cutoff),
            self.df,
            self._mixing(candidates),
        )
        spread = np.ptp(candidates.samples[0].outputs, axis=1)
        total = np.hypot(errors.sd, errors.repeat_sd)
        for fault, faulty in {
            "repeats that are not a whole number from 1": (errors.repeats % 1 > 0)
            | (errors.repeats < 1),
            "no error. Give it an sd above 0: measurement error and discrepancy together": total
            == 0,
            "outputs over 1e12 errors apart. Look for a failed run": spread > _WIDEST * total,
        }.items():
            if faulty.any():
                raise InputError(
                    f"The candidate {candidates.names[faulty.argmax()]!r} has {fault}."
                )
        return errors

    def _costs(self, candidates: Candidates) -> dict[str, Costs]:
        if not isinstance(self.setups, Mapping) or not isinstance(self.other_costs, Mapping):
            raise InputError("setups and other_costs each take {name: cost for each candidate}.")
        count, numbers = len(candidates.names), candidates.numbers
        setups = [numbers(f"set-up cost {name!r}", v, 0.0) for name, v in self.setups.items()]
        costs = {
            kind: Costs(numbers(f"cost in {kind}", v, 0.0), np.zeros(count), np.empty((0, count)))
            for kind, v in self.other_costs.items()
        }
        each, sd = numbers("cost", self.cost), numbers("cost_sd", self.cost_sd, 0.0)
        return costs | {MONEY: Costs(each, sd, np.reshape(setups, (-1, count)))}

    def forecast(self, candidates: Candidates) -> Forecast:
        """Check the assumptions, and return the numerics that follow from them."""
        require_count("The number of draws", self.draws, 100, MOST_CELLS // len(candidates.names))
        require_count("The seed", self.seed, 0, 2**63)
        errors, costs = self._errors(candidates), self._costs(candidates)
        return Forecast(candidates.samples, errors, costs, self.draws, self.seed)


def read_details(source: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    """Read a table with a row per candidate. ``given`` options fill its empty cells.

    Return them all as options, with the table's names as ``candidates`` unless those are given.
    """
    rows = rows_by_name(source, "candidates", ())
    table = Table.read(rows, "candidates", _COLUMNS, ragged=True).named(_COLUMNS)
    table.require_rows(MOST_CANDIDATES)
    table.require(["name"])
    prefixed = [name for name in table.cells if name.lower().startswith(tuple(_PREFIXES))]
    table.notes([*_COLUMNS, *prefixed], _SYNONYMS)
    names, options = table.names(), dict(given)
    present = [name for name in _NUMBERS if name in table.cells] + prefixed
    for heading, values in pd.DataFrame(table.numbers(present), names, present).items():
        if heading in prefixed:
            start, _, name = heading.partition(":")
            option = _PREFIXES[f"{start.lower()}:"]
            options[option] = {**options.get(option, {}), name.strip(): values.fillna(0.0)}
        else:
            # An empty cost is more likely forgotten than 1.
            fallback = given.get(
                heading, None if heading == "cost" else getattr(Assumptions, heading)
            )
            options[heading] = values if fallback is None else values.fillna(fallback)
    if "group" in table.cells:
        options["groups"] = pd.Series(table.text("group"), names)
    return {"candidates": names} | options
