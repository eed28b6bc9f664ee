"""Check one row of the inputs table, in each of the forms that it may take."""

from math import isfinite, isnan
from typing import NamedTuple

from hmwidgets.errors import InputError, require_choice

SCALES = ("linear", "log", "sqrt")
TYPES = ("real", "integer", "switch", "category", "fixed")
_MOST_LEVELS = 50
_OTHER_WORDS = {
    **dict.fromkeys(["continuous", "float", "double", "numeric"], "real"),
    **dict.fromkeys(["bool", "boolean", "binary", "logical"], "switch"),
    **dict.fromkeys(["categorical", "factor"], "category"),
    "int": "integer",
    "constant": "fixed",
}


class InputRow(NamedTuple):
    """A row, with NaN or "" for empty cells. A category's range counts its ``levels`` from 0."""

    lower: float
    upper: float
    scale: str
    type: str
    levels: list[str]
    value: float

    def checked(self) -> InputRow:
        """Return the row with its type and range filled in."""
        no_range = isnan(self.lower) and isnan(self.upper)
        implied = "category" if self.levels else "real"
        implied = "fixed" if no_range and not isnan(self.value) else implied
        row = self._replace(
            type=_OTHER_WORDS.get(self.type, self.type) or implied, scale=self.scale or "linear"
        )
        require_choice("the type", row.type, TYPES)
        require_choice("the scale", row.scale, SCALES)
        if row.type == "fixed":
            if not isfinite(row.value):
                raise InputError("a fixed input needs a number in the column value.")
            return row
        if row.type == "category" or row.levels:
            return row._checked_category()
        if row.type == "switch":
            if not no_range and (row.lower, row.upper) != (0, 1):
                raise InputError("a switch is 0 or 1. For other values use the type category.")
            return row._replace(lower=0.0, upper=1.0, scale="linear")
        row._check_range()
        return row

    def _checked_category(self) -> InputRow:
        count = len({level.casefold() for level in self.levels} - {""})
        if self.type != "category" or not 2 <= count == len(self.levels) <= _MOST_LEVELS:
            raise InputError(
                f"the type category goes with 2 to {_MOST_LEVELS} different levels, "
                "written as in clay|sand|loam."
            )
        return self._replace(lower=0.0, upper=count - 1.0, scale="linear")

    def _check_range(self) -> None:
        low, high, scale = self.lower, self.upper, self.scale
        if not (isfinite(low) and isfinite(high)):
            raise InputError("lower and upper must both be finite numbers.")
        if low >= high:
            fixed = " To fix the input, give a value and no range." if low == high else ""
            raise InputError(f"lower ({low:g}) must be less than upper ({high:g}).{fixed}")
        if (scale == "log" and low <= 0) or (scale == "sqrt" and low < 0):
            raise InputError(
                f"a {scale} scale cannot start at {low:g}. Raise lower, or make the scale linear."
            )
        if self.type == "integer" and (low % 1 or high % 1):
            raise InputError("an integer's lower and upper must be whole numbers.")
