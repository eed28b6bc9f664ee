"""Join one fit per output into a set, with variances that cover held-out errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmwidgets.arrays import Floats, Ints, Mask
from hmwidgets.emulate.emulator_set import EmulatorSet, Output
from hmwidgets.emulate.protocol import Fit, Prediction, Training
from hmwidgets.emulate.surprises import error_variance

FEWEST_RUNS = 3
_UNCHECKED_INFLATION = 1e4


class Fitted(NamedTuple):
    """Emulators, and their latent predictions of runs that they did not learn from (else NaN)."""

    emulators: EmulatorSet
    held_out: Prediction


def _inflation(fit: Fit, y: Floats, focus: Mask) -> float:
    """Return the factor by which the fit's variance must grow to cover new errors."""
    if not fit.calibrate:
        return 1.0
    errors = (fit.warp.forward(y) - fit.held_out.mean[:, 0]) / np.sqrt(fit.held_out.variance[:, 0])
    known = np.isfinite(errors)
    errors = errors[known & focus] if (known & focus).sum() >= 10 else errors[known]
    if len(errors) < FEWEST_RUNS:
        return _UNCHECKED_INFLATION
    return float(error_variance(errors) * fit.optimism**2 * (1 + 3 / len(errors)))


def assemble(fits: Sequence[Fit], training: Training) -> Fitted:
    """Calibrate one fit per output and join them into a set."""
    members = list({id(fit.emulator): fit.emulator for fit in fits}.values())
    place = {id(member): k for k, member in enumerate(members)}
    outputs = []
    for fit, y in zip(fits, training.y.T, strict=True):
        seen = float(np.nanmin(y)), float(np.nanmax(y)), float(np.nanstd(y))
        inflation = _inflation(fit, y, training.focus)
        member = place[id(fit.emulator)]
        outputs.append(Output(member, fit.column, fit.warp, inflation, seen, fit.description))
    mean, variance = (np.hstack([fit.held_out[k] for fit in fits]) for k in (0, 1))
    variance = np.maximum(variance * [output.inflation for output in outputs], 1e-28)
    return Fitted(EmulatorSet(tuple(members), tuple(outputs)), Prediction(mean, variance))


def in_rows(fit: Fit, rows: Ints, n: int) -> Fit:
    """Return the fit with its held-out predictions placed in ``rows`` of all n runs."""
    mean, variance = np.full((2, n, 1), np.nan)
    mean[rows], variance[rows] = fit.held_out
    return replace(fit, held_out=Prediction(mean, variance))
