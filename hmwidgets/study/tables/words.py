"""Say in plain words what a view shows, and how far to trust it."""

import numpy as np

from hmwidgets.errors import listed
from hmwidgets.match.volume import share
from hmwidgets.study import advice
from hmwidgets.study.tables.learning import FEWEST_EFFECTIVE
from hmwidgets.study.tables.pairs import largest_implausibility
from hmwidgets.study.view import View

_NOTABLE_SHARE = 0.05


def headline(view: View) -> str:
    """Say how large the region is, and how that compares with the study's own."""
    volume, own = view.volume, view.wave.volume
    if volume.value == 0:
        return "No plausible input is left"
    said = f"{share(volume.value)} of the input box is plausible"
    if volume == own or own.value == 0:
        return said
    return f"{said}: {volume.value / own.value:,.3g} \N{MULTIPLICATION SIGN} the study's region"


def support(view: View) -> str:
    """Give the volume's interval, and the number of points behind the picture."""
    lower, upper, points = view.volume.lower, view.volume.upper, round(view.effective_points)
    return f"95% interval {share(lower)} to {share(upper)}, from {points:,} effective points."


def why_empty(view: View) -> str:
    """Name the targets that the nearest point misses."""
    if view.wave.volume.value == 0 and not view.changed:
        return advice.next_step(view.wave.record)
    cloud = view.cloud
    deep = np.flatnonzero(cloud.level == cloud.level.max())
    deep = deep[:: len(deep) // 2000 + 1]
    nearest = cloud.points[deep[[largest_implausibility(view, deep).argmin()]]]
    judge = next(judge for judge in reversed(view.judges) if judge.names)
    goals = judge.rule.goals
    beyond = goals.miss(judge.rule.emulators.predict(nearest).mean)[0] - goals.cutoff * goals.sd
    order = np.argsort(-beyond / np.maximum(goals.sd, 1e-150))[:3]
    misses = [f"{judge.names[j]!r} by {beyond[j]:.2g}" for j in order if beyond[j] > 0]
    cause = (
        f"The nearest point misses {', '.join(misses)}."
        if misses
        else f"The nearest point is held back by {listed([judge.names[j] for j in order])}."
    )
    return (
        f"None of the {len(cloud.points):,} points passes. {cause} A region smaller than "
        f"{share(view.volume.upper)} of the box could go unseen. Loosen an error or the cutoff."
    )


def cautions(view: View) -> list[str]:
    """Return the reasons, if any, to doubt the picture."""
    if len(view.rows) == 0:
        return [why_empty(view)]
    said = []
    if view.effective_points < FEWEST_EFFECTIVE:
        said.append("Too few points: the shapes and the volume are rough.")
    if view.extrapolated > _NOTABLE_SHARE:
        said.append(
            f"{view.extrapolated:.0%} of the region lies outside the last emulators' training "
            "region, so it is less sure."
        )
    return said
