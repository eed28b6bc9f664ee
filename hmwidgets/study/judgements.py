"""How a wave is to be cut: the choices that are the user's, with their defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from hmwidgets.arrays import Ints
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, require_choice, suggestion
from hmwidgets.problem.targets import Targets

RULES = ("joint", "max", "second-max", "third-max", "credible", "multivariate")
_MOST_IN_MULTIVARIATE = 100
ORDERS = ("max", "second-max", "third-max")


@dataclass(frozen=True)
class Judgements:
    """A rule, and what it may use.

    ``budget`` is the share of true matches that the joint rule may lose over the whole study.
    ``cutoffs`` serves the other rules: it maps any of "max", "second-max" and "third-max" to a
    cutoff. ``outputs`` and ``datasets``, if given, limit which targets count. ``emulator`` holds
    options of ``EmulatorSettings``. ``failures`` says what to do where the simulator is expected
    to fail: "avoid" it in designs, "ignore" it, or "rule-out" those inputs.
    """

    rule: str = "joint"
    budget: float = 0.05
    cutoffs: dict[str, float] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    datasets: list[str] = field(default_factory=list)
    emulator: dict[str, Any] = field(default_factory=dict)
    failures: str = "avoid"

    def __post_init__(self) -> None:
        require_choice("The rule", self.rule, RULES)
        require_choice("failures", self.failures, ("avoid", "ignore", "rule-out"))
        if self.rule == "multivariate" and self.cutoffs.keys() - {"max"}:
            raise InputError("The multivariate rule has only one cutoff, on the squared distance.")
        if not isinstance(self.budget, Real) or not 0 < self.budget <= 0.5:
            raise InputError(f"budget is {self.budget!r}; it is a share above 0, at most 0.5.")
        for order, cutoff in self.cutoffs.items():
            require_choice("A key of cutoffs", order, ORDERS)
            if not isinstance(cutoff, Real) or not cutoff > 0:
                raise InputError(f"The {order} cutoff is {cutoff!r}; it must be positive.")
        if self.cutoffs and self.rule == "joint":
            raise InputError(
                "The joint rule has no cutoffs per order. Choose rule='max' with them."
            )
        EmulatorSettings.read(self.emulator)

    @classmethod
    def plain(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return judgements given by name as data that can be saved."""
        known, plain = [item.name for item in fields(cls)], {}
        for name, value in given.items():
            if name not in known:
                raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
            if name == "cutoffs" and not isinstance(value, Mapping):
                value = dict(zip(ORDERS, np.atleast_1d(np.array(value, object)), strict=False))
            elif name in ("outputs", "datasets"):
                value = [value] if isinstance(value, str) else [str(item) for item in value]
            elif name == "emulator" and isinstance(value, str):
                value = {"model": value}
            elif name == "emulator" and not isinstance(value, Mapping):
                raise InputError(
                    "emulator is a model's name, or a dict of options. Your own "
                    "emulator is given when the study is created or opened."
                )
            if isinstance(value, Mapping):
                value = {k: np.array(v).tolist() for k, v in value.items() if v is not None}
            plain[name] = value
        return plain

    @property
    def order_cutoffs(self) -> tuple[float | None, ...]:
        """Return the cutoff for the largest, second and third largest implausibility."""
        own = self.rule if self.rule in ORDERS else "max"
        return tuple((self.cutoffs or {own: 3.0}).get(order) for order in ORDERS)

    def counted(self, targets: Targets) -> Ints:
        """Return the positions of the targets that count."""
        for name in set(self.outputs) - set(targets.names):
            raise InputError(f"There is no target {name!r}.{suggestion(name, targets.names)}")
        for name in self.datasets:
            require_choice("A dataset", name, dict.fromkeys(filter(None, targets.datasets)))
        counts = np.isin(targets.names, self.outputs or targets.names)
        counts &= np.isin(targets.datasets, self.datasets or targets.datasets)
        needed = 1 + next(k for k, cutoff in enumerate(self.order_cutoffs) if cutoff)
        if counts.sum() < needed:
            raise InputError(
                f"The rule needs at least {needed} targets, but {counts.sum()} would count."
            )
        suits = counts.sum() <= _MOST_IN_MULTIVARIATE and not targets.side[counts].any()
        if self.rule == "multivariate" and not suits:
            raise InputError(
                f"The multivariate rule takes up to {_MOST_IN_MULTIVARIATE} targets, and no "
                "one-sided ones. Choose some with outputs=, or use the default rule."
            )
        return np.flatnonzero(counts)
