"""The choices that a user may take away from the defaults when fitting emulators."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from hmwidgets.errors import InputError, require_choice, require_count, suggestion

MODELS = ("auto", "process", "linear", "network")
KERNELS = ("gaussian", "matern92", "matern52", "matern32", "power-exponential")
TRENDS = ("zero", "constant", "linear", "quadratic", "aic", "bic")


@dataclass(frozen=True)
class EmulatorSettings:
    """How to emulate. Whatever is left at "auto" or None is chosen from the runs.

    Lengths are shares of each input's range. ``lengths`` is "each", "one", or "grouped" into
    ``groups`` by strength of effect; or else fixed, as a number or one number per input.
    ``nugget`` is the share of residual variance that is uncorrelated. ``variance``, and the prior
    for the trend's coefficients, are in the output's own units, so they turn the warp off.
    With ``separable``, all outputs share one correlation function, and their errors are correlated.
    """

    model: str = "auto"
    kernel: str = "auto"
    power: float = 1.9
    trend: str = "auto"
    active: str = "all"
    lengths: str | float | tuple[float, ...] = "each"
    groups: int = 5
    nugget: float | None = None
    variance: float | None = None
    estimator: str = "reml"
    warp: bool = True
    input_warp: bool = True
    separable: bool = False
    prior_mean: tuple[float, ...] | None = None
    prior_covariance: tuple[tuple[float, ...], ...] | None = None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_choice("kernel", self.kernel, ("auto", *KERNELS))
        require_choice("trend", self.trend, ("auto", *TRENDS))
        require_choice("active", self.active, ("all", "aic", "bic"))
        require_choice("estimator", self.estimator, ("reml", "ml"))
        require_count("groups", self.groups, 1, 1000)
        if isinstance(self.lengths, str):
            require_choice("lengths", self.lengths, ("each", "one", "grouped"))
        elif not np.all(np.asarray(self.lengths) > 0):
            raise InputError(f"lengths is {self.lengths}; correlation lengths must be positive.")
        if not 0 < self.power <= 2:
            raise InputError(f"power is {self.power}; it must be above 0 and at most 2.")
        if self.nugget is not None and not 0 <= self.nugget < 1:
            raise InputError(f"nugget is {self.nugget}; it is a share, from 0 to below 1.")
        if self.variance is not None and not self.variance > 0:
            raise InputError(f"variance is {self.variance}; it must be positive.")
        if self.separable and (self.model not in MODELS[:2] or self.in_own_units):
            raise InputError("A separable emulator is a process, with no stated variance or prior.")
        if (self.prior_mean is None) != (self.prior_covariance is None):
            raise InputError("prior_mean and prior_covariance must be given together.")
        if self.prior_mean is not None and self.trend not in TRENDS[1:4]:
            raise InputError("A prior needs a stated trend: constant, linear or quadratic.")

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> EmulatorSettings:
        """Check and convert options given by name."""
        known = [field.name for field in fields(cls)]
        for name in given.keys() - set(known):
            raise InputError(f"There is no emulator option {name!r}.{suggestion(name, known)}")
        return cls(**{name: _frozen(value) for name, value in given.items()})

    @property
    def in_own_units(self) -> bool:
        return self.variance is not None or self.prior_mean is not None or self.trend == "zero"


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if np.ndim(value) else value
