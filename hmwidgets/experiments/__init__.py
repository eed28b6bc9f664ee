"""Which real experiment to make next (Jackson 2018, chapters 6 and 7).

The names here are the parts from which a criterion is composed.
"""

from hmwidgets.experiments.criteria import (
    Cost,
    Criterion,
    Custom,
    Log,
    LogRemaining,
    PerCost,
    Power,
    ShiftedPower,
)
from hmwidgets.experiments.measures import Ramp, Resolution, SpaceCutOut, Within

__all__ = [
    "Cost",
    "Criterion",
    "Custom",
    "Log",
    "LogRemaining",
    "PerCost",
    "Power",
    "Ramp",
    "Resolution",
    "ShiftedPower",
    "SpaceCutOut",
    "Within",
]
