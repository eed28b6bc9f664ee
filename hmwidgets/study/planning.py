"""Judge designs before they are run, and advise on the size of the next waves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.design.criterion import Terms
from hmwidgets.design.forecast import forecast
from hmwidgets.design.outlook import MOST_RUNS, POINTS, Outlook, candidates_for
from hmwidgets.design.space_filling import spread_out
from hmwidgets.errors import InputError, require_count
from hmwidgets.problem.table import Source
from hmwidgets.study.proposing import fresh_points, outlook_of
lazy from hmwidgets.study.study import Study

_COMPARED = ("space-filling", "random", "max-variance", "optimal")
_MOST_BUDGET, _MOST_POINTS = 1000, 20_000
_MOST_WAVES, _SMALLEST_WAVE = 6, 5
_ENOUGH = 0.9  # of the fall in Psi that the whole budget would bring
_NEAR_BEST = 1.1


def _columns(terms: Terms) -> dict[str, Floats]:
    return {"psi": terms.loss, "psi1": terms.kept, "psi2": terms.both, "psi3": terms.matching}


@dataclass(frozen=True)
class _Judge:
    """The last wave's outlook, and the runs that are made (``done``) or only ``held`` so far."""

    study: Study
    outlook: Outlook
    done: Floats
    held: Floats
    rng: np.random.Generator

    @classmethod
    def of(cls, study: Study) -> _Judge:
        last, inputs = study.waves_until(None)[-1], study.definition.inputs
        if last.volume.value == 0:
            raise InputError("The region is empty, so more runs cannot change it.")
        if not last.record.used:
            raise InputError(
                "No emulator of the last wave was fit to cut with, so none can judge a design. "
                "Make another wave of space-filling runs."
            )
        runs, rng = study.runs(), np.random.default_rng([study.definition.seed, last.number, 0])
        x = inputs.to_unit(inputs.numbers_of(runs))
        done = x[np.isfinite(x).all(axis=1)]
        held = x[np.isfinite(x).all(axis=1) & (runs.index > last.number)][-MOST_RUNS:]
        return cls(study, outlook_of(last, rng), done, held, rng)

    def points(self, count: int) -> Floats:
        """Return points of the region to which no design was tuned."""
        return fresh_points(self.study.waves, count, self.rng)

    def read(self, design: Source) -> Floats:
        x = self.study.definition.inputs.points(design)[0]
        require_count("The number of runs in a design", len(x), 0, MOST_RUNS)
        return x

    def terms(self, points: Floats, design: Floats, sizes: Sequence[int]) -> list[Terms]:
        runs = np.concatenate([self.held, design])
        return self.outlook.terms(points, runs, [len(self.held) + size for size in sizes])


def rank_designs(study: Study, designs: Mapping[str, Source], n: int | None) -> pd.DataFrame:
    """Return Psi and its terms for each design, and for each method's n runs; the best first."""
    if not isinstance(designs, Mapping) or (not designs and n is None):
        raise InputError("Give designs as a dict of name: table, a number of runs n, or both.")
    judge = _Judge.of(study)
    runs = {name: judge.read(design) for name, design in designs.items()}
    if n is not None:
        require_count("The number of runs", n, 1, MOST_RUNS)
        for method in (method for method in _COMPARED if method not in runs):
            runs[method] = judge.read(study.propose(n, method=method))
    points, rows = judge.points(2 * POINTS), {}
    for name, x in runs.items():
        (terms,) = judge.terms(points, x, [len(x)])
        means = {column: values.mean() for column, values in _columns(terms).items()}
        rows[name] = {"runs": len(x), **means, "psi_se": terms.loss.std() / np.sqrt(len(points))}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("design")
    return table.sort_values("psi", kind="stable")


def design_map(study: Study, design: Source, points: Source | None) -> pd.DataFrame:
    """Return points, by default of the region, with the terms of Psi at each."""
    judge, inputs = _Judge.of(study), study.definition.inputs
    runs = judge.read(design)
    if points is None:
        points = inputs.from_unit(judge.points(2 * POINTS))
    x, index = inputs.points(points)
    require_count("The number of points", len(x), 1, _MOST_POINTS)
    (terms,) = judge.terms(x, runs, [len(runs)])
    # What is ruled out stays so, and is no part of the criterion.
    inside = study.screen(points)["plausible"].to_numpy()
    values = pd.DataFrame(_columns(terms), index).mul(inside, axis="index")
    return pd.concat([inputs.table_of(points).set_axis(index), values], axis="columns")


@dataclass(frozen=True, repr=False)
class RunPlan:
    """How to spend a budget of runs. Printed, it gives its advice in words.

    ``curve`` is Psi against the runs in one wave, per method. ``splits`` is the share of the region
    misclassified after each division of the whole budget. ``waves`` is the division advised, and
    ``enough`` the size beyond which a single wave gains little.
    """

    curve: pd.DataFrame
    splits: pd.DataFrame
    waves: list[int]
    enough: int

    def __repr__(self) -> str:
        even, shares = self.curve["space-filling"], self.splits["misclassified"]
        return "\n".join(
            [
                f"With no more runs, {even.iloc[0]:.1%} of the region would be misclassified.",
                f"One wave of {even.index[-1]} space-filling runs would leave {even.iloc[-1]:.1%}, "
                f"and {self.enough} runs give {_ENOUGH:.0%} of that gain.",
                f"Divide the budget as {_joined(self.waves)}: that would leave "
                f"{shares[_joined(self.waves)]:.1%}. Ask again after each wave.",
            ]
        )


def _joined(sizes: Sequence[int]) -> str:
    return " + ".join(map(str, sizes))


def _divisions(budget: int, first: int) -> list[list[int]]:
    """Return equal waves, and two of which the first is a quarter, three quarters or ``first``."""
    counts = range(1, int(np.clip(budget // _SMALLEST_WAVE, 1, _MOST_WAVES)) + 1)
    equal = [[len(part) for part in np.array_split(range(budget), count)] for count in counts]
    pairs = [[n, budget - n] for n in sorted({budget // 4, budget - budget // 4, first})]
    return equal + [pair for pair in pairs if min(pair) >= _SMALLEST_WAVE and pair not in equal]


def plan_runs(study: Study, budget: int) -> RunPlan:
    """Return Psi against the size of the next wave, and how best to divide ``budget`` runs."""
    require_count("The budget", budget, 1, _MOST_BUDGET)
    judge, count = _Judge.of(study), candidates_for(budget)
    points, pool = np.split(judge.points(POINTS + count), [POINTS])
    even, held = pool[spread_out(pool, count, judge.done[-3000:])], judge.held
    candidates = np.concatenate([held, pool])
    best = judge.outlook.choose("optimal", candidates, budget, len(held), judge.rng, nested=True)
    designs = {"space-filling": even[:budget], "optimal": candidates[best]}
    sizes = sorted({0, *np.geomspace(1, budget, 24).round().astype(int).tolist()})
    curve = pd.DataFrame(
        {k: [t.loss.mean() for t in judge.terms(points, x, sizes)] for k, x in designs.items()},
        pd.Index(sizes, name="runs"),
    )
    gain = curve["space-filling"].iloc[0] - curve["space-filling"]
    enough = int((gain >= _ENOUGH * max(gain.iloc[-1], 0)).idxmax())
    # Once the curve is flat, what is left can yield only to emulators that are fitted afresh.
    largest = max(enough, _SMALLEST_WAVE) if max(enough, _SMALLEST_WAVE) <= budget / 2 else budget

    divisions = _divisions(budget, largest)
    waves = [[len(held) + first, *later] for first, *later in divisions]
    draws = forecast(
        judge.outlook, np.concatenate([held, even]), points[: POINTS // 2], waves, judge.rng
    )
    means, errors = draws.mean(axis=1), draws.std(axis=1, ddof=1) / np.sqrt(draws.shape[1])
    splits = pd.DataFrame(
        {"waves": list(map(len, divisions)), "misclassified": means, "se": errors},
        pd.Index(list(map(_joined, divisions)), name="runs"),
    )
    # Each wave costs a round of waiting, so take the fewest that do nearly as well as any.
    allowed = np.where([sizes[0] <= largest for sizes in divisions], means, np.inf)
    good = np.flatnonzero(allowed <= _NEAR_BEST * allowed.min())
    advised = divisions[min(good, key=lambda k: (len(divisions[k]), means[k]))]
    return RunPlan(curve, splits.sort_values("waves", kind="stable"), advised, enough)
