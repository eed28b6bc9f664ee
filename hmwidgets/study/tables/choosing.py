"""Which inputs and outputs to show first, when there is no room for all."""

from collections.abc import Sequence

import numpy as np

from hmwidgets.errors import InputError, suggestion
from hmwidgets.study.view import View

_MOST_WAVES = 7


def inputs_by_constraint(view: View) -> list[str]:
    """Return all inputs, those whose variance the study has resolved most coming first."""
    names, resolved = view.survey.inputs.names, view.original.resolved
    return [names[j] for j in np.argsort(-np.nan_to_num(resolved), kind="stable")]


def outputs_by_blame(view: View) -> list[str]:
    """Return the targets with emulators, those that ruled out most coming first."""
    names = view.survey.emulated(view.wave)
    blame = dict.fromkeys(view.targets.names, 0.0)
    for wave in view.survey.waves[: view.number]:
        for name, share in wave.record.blame.items():
            blame[name] += share * (1 - wave.record.kept)
    return sorted(names, key=lambda name: -blame[name])


def landmark_waves(view: View) -> list[int]:
    """Return every wave if they are few, or else some that are spread over the fall in volume."""
    if view.number <= _MOST_WAVES:
        return list(range(1, view.number + 1))
    fall = np.log([max(wave.volume.value, 1e-300) for wave in view.survey.waves[: view.number]])
    steps = np.linspace(fall[0], fall[-1], _MOST_WAVES - 1)
    return sorted({1, view.number, *(int(np.abs(fall - at).argmin()) + 1 for at in steps)})


def chosen(
    what: str, given: str | Sequence[str] | None, ranked: list[str], usual: int, most: int
) -> list[str]:
    """Return the names given, after checking them, or else the first ``usual`` of ``ranked``."""
    if given is None:
        return ranked[:usual]
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    for name in set(names) - set(ranked):
        raise InputError(f"There is no {what} {name!r}.{suggestion(str(name), ranked)}")
    if not 1 <= len(names) <= most:
        raise InputError(f"Choose from 1 to {most} {what}s, not {len(names)}.")
    return names


def chosen_outputs(view: View, given: Sequence[str] | None, most: int) -> list[str]:
    """Return the targets given, or else those that ruled out most, in their table's order."""
    names = chosen("emulated target", given, outputs_by_blame(view), most, 200)
    return names if given is not None else sorted(names, key=view.targets.names.index)
