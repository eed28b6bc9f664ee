"""Where the best choice of experiments changes with the assumptions, and at what loss (7.5-7.7)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from hmwidgets.arrays import Floats
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.fit import fit
from hmwidgets.emulate.protocol import Training
from hmwidgets.emulate.settings import EmulatorSettings
from hmwidgets.errors import InputError, listed, require_choice, require_count
from hmwidgets.experiments import Criterion
from hmwidgets.experiments.search import Goal, budgets
from hmwidgets.experiments.setting import Design, require_number
from hmwidgets.problem.inputs import Inputs
from hmwidgets.problem.table import Source
from hmwidgets.progress import progress
from hmwidgets.study.emulators import Predicted
from hmwidgets.study.experiment_choice import BelowEveryCost, Choice
lazy from hmwidgets.study.experiments import Experiments

_FACTORS = {"sd_factor": "sd", "cost_factor": "cost"}
_ASSUMPTIONS = ("cutoff", "df")
_MOST_RANGES = 12
_MOST_CONTENDERS = 30
_FEWEST_SETTINGS = 4


def _emulate(x: Floats, utilities: Floats) -> EmulatorSet:
    """Fit the emulator of utility (7.6.12). Its nugget takes up the noise of the draws."""
    settings = EmulatorSettings(model="process", trend="constant", warp=False, input_warp=False)
    return fit(Training.of(x, utilities), settings, np.random.default_rng(0)).emulators


def best_control(utilities: pd.DataFrame) -> pd.DataFrame:
    """Return the setting at which the emulator of each row's utility is highest."""
    settings = utilities.columns.to_numpy(float)
    if len(settings) < _FEWEST_SETTINGS:
        raise InputError(f"An emulator of utility needs {_FEWEST_SETTINGS} settings or more.")
    # Doses tend to be tried in multiples, and may include 0: asinh is a logarithm that allows it.
    unit = np.abs(settings[settings != 0]).min()
    spaced = [settings, np.arcsinh(settings / unit)]
    stretched = int(np.argmin([np.diff(np.sort(s)).max() / np.ptp(s) for s in spaced]))
    position, grid = spaced[stretched], np.linspace(0, 1, 501)
    x, rows = (position - position.min())[:, None] / np.ptp(position), {}
    for name, row in utilities.iterrows():
        known = row.notna().to_numpy()
        if known.sum() >= _FEWEST_SETTINGS:
            inside = grid[(grid >= x[known].min()) & (grid <= x[known].max())]
            mean, variance = _emulate(x[known], row.to_numpy()[known, None]).predict(
                inside[:, None]
            )
            best = position.min() + inside[mean.argmax()] * np.ptp(position)
            setting = np.sinh(best) * unit if stretched else best
            rows[name] = setting, mean.max(), np.sqrt(variance[mean.argmax(), 0])
    table = pd.DataFrame.from_dict(rows, "index", columns=["control", "utility", "sd"])
    return table.rename_axis("experiment").sort_values("utility", ascending=False)


def _read_ranges(ranges: Mapping[str, Any]) -> Inputs:
    require_count("The number of ranges", len(ranges), 1, _MOST_RANGES)
    rows = []
    for name, ends in ranges.items():
        if np.shape(ends) != (2,):
            raise InputError(f"The range of {name!r} is {ends!r}; give (lower, upper).")
        require_number(f"The lower end of {name!r}", ends[0])
        require_number(f"The upper end of {name!r}", ends[1], above=ends[0])
        rows.append((name, *ends, "log" if ends[0] > 0 else "linear"))
    return Inputs.read(pd.DataFrame(rows, columns=["name", "lower", "upper", "scale"]))


class Robustness:
    """The choice, made again at ``runs`` settings spread over ``ranges``: {name: (lower, upper)}.

    A name is "cutoff", "df", "sd_factor" or "cost_factor"; a factor for one group or candidate,
    as in "sd_factor:PIN"; or an argument of ``criterion``, which is then a function that returns
    one. Positive ranges are on the log scale. ``n`` and ``goal`` are passed to ``choose``.
    ``rivals`` are further sets to compare.

    ``settings`` has the settings, and ``utilities`` each design's utility at each. ``central`` is
    the choice in the middle of all the ranges. A design that is over budget has utility 0.
    """

    def __init__(
        self,
        experiments: Experiments,
        ranges: Mapping[str, tuple[float, float]],
        criterion: Criterion | Callable[..., Criterion] | None = None,
        *,
        n: int | None = None,
        runs: int = 32,
        rivals: Sequence[Any] = (),
        **goal: Any,
    ) -> None:
        require_count("The number of runs", runs, 8, 1000)
        if "reach" in goal:
            raise InputError("Robustness compares utilities, so give n or a budget, not reach.")
        self._experiments, self._criterion = experiments, criterion
        self._ranges, self._goal = _read_ranges(ranges), goal
        self._x = qmc.Sobol(len(ranges), scramble=False).random_base2(10)[1 : runs + 1]
        self._x = (self._x - self._x.min(axis=0)) / np.ptp(self._x, axis=0)  # out to the ends
        self._x[0] = 0.5
        self.settings = self._ranges.from_unit(self._x)
        settings = self.settings.to_dict("records")
        with progress("Varying the assumptions", 2 * runs, "setting") as bar:
            designs, rows = [experiments.candidates.design(rival) for rival in rivals], []
            designs = list(dict.fromkeys(designs + self._designs(settings, n, bar.update)))
            for setting in settings:
                rows.append(self._utilities(setting, designs))
                bar.update()
        self.utilities = pd.DataFrame(rows, columns=[self._label(design) for design in designs])
        self.central: str = self.utilities.iloc[0].idxmax()

    def _label(self, design: Design) -> str:
        names, counts = self._experiments.names, Counter(design)
        return " + ".join(f"{names[c]}" + (f" x {k}" if k > 1 else "") for c, k in counts.items())

    def _members(self, label: str) -> Floats:
        candidates = self._experiments.candidates
        labels = np.array(
            [self._experiments.groups, list(candidates.places), candidates.experiments]
        )
        if label and label not in labels:
            groups = listed(sorted(set(self._experiments.groups) - {""})) or "not given"
            raise InputError(f"{label!r} is no group or candidate. The groups are {groups}.")
        return (labels == label).any(axis=0) | (not label)

    def _under(self, setting: Mapping[str, float]) -> tuple[Experiments, Criterion]:
        """Return the candidates and the criterion at one setting."""
        changes: dict[str, Any] = {}
        arguments, criterion = {}, self._criterion
        for name, value in setting.items():
            kind, _, label = name.partition(":")
            if kind in _FACTORS:
                factors = np.where(self._members(label), value, 1.0)
                changes[_FACTORS[kind]] = changes.get(_FACTORS[kind], 1.0) * factors
            elif name in _ASSUMPTIONS:
                changes[name] = value
            else:
                own = signature(criterion).parameters if callable(criterion) else ()
                require_choice("The name of a range", name, [*_FACTORS, *_ASSUMPTIONS, *own])
                arguments[name] = value
        changed = self._experiments.scaled(**changes) if changes else self._experiments
        return changed, changed.checked(
            criterion(**arguments) if callable(criterion) else criterion
        )

    def _choose(self, setting: Mapping[str, float], n: int | None) -> Choice:
        changed, criterion = self._under(setting)
        return changed.choose(n, criterion, **{"search": "forward"} | self._goal)

    def _designs(self, settings: list[Any], n: int | None, step: Callable[[], Any]) -> list[Design]:
        """Return every single experiment, or else each set that is chosen at some setting."""
        candidates = self._experiments.candidates
        if n is None and "budget" not in self._goal:
            n = len(self._choose(settings[0], None).steps)
        if n == 1:
            given = candidates.design(self._goal.get("given", ()))
            return [(c,) for c in range(len(candidates.names)) if c not in given]
        designs = [candidates.design(self._choose(settings[0], n).times)]
        for setting in settings[1:]:
            with suppress(BelowEveryCost):
                designs.append(candidates.design(self._choose(setting, n).times))
            step()
        return designs

    def _utilities(self, setting: Mapping[str, float], designs: list[Design]) -> list[float]:
        changed, criterion = self._under(setting)
        given = changed.candidates.design(self._goal.get("given", ()))
        goal = Goal(0, False, budgets(self._goal.get("budget")), self._goal.get("certainty"))
        found: dict[Design, float] = {}
        for rest in {design[:-1] for design in designs}:
            base, last = tuple(sorted(given + rest)), [d[-1] for d in designs if d[:-1] == rest]
            utility = changed.forecast.utility(criterion, base, last)
            utility[~goal.affords(changed.forecast, base, last)] = 0.0
            found.update({(*rest, c): u for c, u in zip(last, utility, strict=True)})
        return [found[design] for design in designs]

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each design, how often it is best, and what it loses to the best."""
        loss = self.utilities.rsub(self.utilities.max(axis=1), axis=0)
        share = self.utilities.idxmax(axis=1).value_counts(normalize=True)
        columns = {
            "share_best": share.reindex(loss.columns, fill_value=0.0),
            "mean_utility": self.utilities.mean(),
            "mean_loss": loss.mean(),
            "worst_loss": loss.max(),
        }
        return pd.DataFrame(columns).rename_axis("design").sort_values("mean_loss", kind="stable")

    @cached_property
    def contenders(self) -> list[str]:
        """The designs that are emulated: those that come first or second at some setting."""
        places = self.utilities.rank(axis=1, ascending=False, method="first").min()
        near = places[self.table.index].sort_values(kind="stable")
        return list(dict.fromkeys([self.central, *near.index[near <= 2]]))[:_MOST_CONTENDERS]

    @cached_property
    def _emulators(self) -> EmulatorSet:
        """Emulate the central choice, and each other's lead over it: close leads stay sharp."""
        utilities = self.utilities[self.contenders].to_numpy(copy=True)
        utilities[:, 1:] -= utilities[:, :1]
        return _emulate(self._x, utilities)

    def predict(self, settings: Source) -> Predicted:
        """Return the emulated utility of each contender, and its sd, at any settings."""
        x, index = self._ranges.points(settings)
        mean, variance = self._emulators.predict(x)
        mean[:, 1:] += mean[:, :1]
        variance[:, 1:] += variance[:, :1]
        return Predicted.of(mean, variance, index, self.contenders)

    def best_over(self, *names: str, steps: int = 30) -> pd.DataFrame:
        """Return the best design on a grid of one or two ranges, with the rest at their middles.

        ``loss`` is what the central choice loses there.
        """
        require_count("The number of ranges on a map", len(names), 1, 2)
        require_count("The number of steps", steps, 2, 300)
        x = np.full((steps ** len(names), len(self._ranges.names)), 0.5)
        grid = np.meshgrid(*[np.linspace(0, 1, steps)] * len(names), indexing="ij")
        for name, values in zip(names, grid, strict=True):
            require_choice("A range", name, self._ranges.names)
            x[:, self._ranges.names.index(name)] = values.ravel()
        settings = self._ranges.from_unit(x)
        mean = self.predict(settings).mean
        best = mean.max(axis=1)
        return settings[list(names)].assign(
            best=mean.idxmax(axis=1), utility=best, loss=best - mean[self.central]
        )

    def summary(self) -> list[str]:
        """Return the findings in sentences."""
        central, safest = self.table.loc[self.central], self.table["worst_loss"].idxmin()
        lines = [
            f"{self.central} is best in the middle of the ranges, and at {central.share_best:.0%} "
            f"of the {len(self.settings)} settings tried. It loses {central.mean_loss:.2g} of "
            f"utility on average, and {central.worst_loss:.2g} at worst."
        ]
        if (least := self.table.at[safest, "worst_loss"]) < central.worst_loss:
            lines.append(f"{safest} has the smallest worst loss, {least:.2g}.")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.summary())
