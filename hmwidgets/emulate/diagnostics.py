"""Check emulators against runs that they did not learn from (Jackson 2018, section 2.5.7)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from hmwidgets.arrays import Floats
from hmwidgets.emulate.emulator_set import EmulatorSet
from hmwidgets.emulate.protocol import Prediction
from hmwidgets.errors import listed

_BEYOND_3_SD = 0.0132  # of Student's t with four degrees of freedom
_BEYOND_99 = 4.604 / np.sqrt(2)
_FEWEST_CHECKS = 8


@dataclass(frozen=True)
class Check:
    """How one output's emulator fared.

    ``error`` is the root mean square error over the output's own sd, on the latent scale.
    ``coverage`` is the share of runs inside the 99% interval. The verdict is "good", "weak"
    (honest, but too vague to rule out much), "unreliable" or "constant".
    """

    runs: int
    error: float
    coverage: float
    largest_error: float
    verdict: str
    reason: str


def standardised_errors(emulators: EmulatorSet, latent: Prediction, y: Floats) -> Floats:
    """Return (mean - run) / sd on the latent scale (2.5.68)."""
    return (latent.mean - emulators.warp(y)) / np.sqrt(latent.variance)


def _verdict(runs: int, beyond: int, error: float, flat: bool) -> tuple[str, str]:
    if flat:
        return "constant", "every run gave the same value, so it cannot tell inputs apart"
    if runs < _FEWEST_CHECKS:
        return "unreliable", f"only {runs} runs could check it, and {_FEWEST_CHECKS} are needed"
    if beyond > 0.06 * runs and special.bdtrc(beyond - 1, runs, _BEYOND_3_SD) < 1e-3:
        return "unreliable", f"it is overconfident: {beyond} of {runs} errors exceed 3 sd"
    if error > 0.7:
        return "weak", f"it explains only {max(1 - error**2, 0):.0%} of the variation"
    return "good", f"its error is {100 * error:.2g}% of the output's spread"


def check(emulators: EmulatorSet, latent: Prediction, y: Floats) -> list[Check]:
    """Judge each output by the runs for which both ``latent`` and ``y`` are not NaN."""
    checks, warped = [], emulators.warp(y)
    for j, errors in enumerate(standardised_errors(emulators, latent, y).T):
        known = np.isfinite(errors)
        sizes, runs = np.abs(errors[known]), int(known.sum())
        misses = latent.mean[known, j] - warped[known, j]
        spread = warped[known, j].std() if runs else 0.0
        error = float(np.sqrt(np.mean(misses**2)) / spread) if spread > 0 else 0.0
        lowest, highest, _ = emulators.outputs[j].seen
        verdict = _verdict(runs, int((sizes > 3).sum()), error, lowest == highest)
        coverage = float((sizes <= _BEYOND_99).sum() / max(runs, 1))
        checks.append(Check(runs, error, coverage, float(sizes.max(initial=0)), *verdict))
    return checks


def mahalanobis(emulators: EmulatorSet, x: Floats, y: Floats) -> Floats:
    """Return each output's Mahalanobis distance (2.5.69), whose expectation is len(x)."""
    errors = emulators.latent(x).mean - emulators.warp(y)
    distances = []
    for j, error in enumerate(errors.T):
        known = np.isfinite(error)
        covariance = emulators.covariance(x[known], x[known], j)
        distances.append(error[known] @ linalg.pinvh(covariance) @ error[known])
    return np.array(distances)


def design_notes(x: Floats, names: list[str]) -> list[str]:
    """Say what runs at these inputs cannot show."""
    fixed = np.array(names)[np.ptp(x, axis=0) == 0].tolist()
    notes = [f"No run varies {listed(fixed)}, so its effect is unknown."] if fixed else []
    if (count := len(np.unique(x, axis=0))) <= len(names):
        notes.append(
            f"{count} different runs cannot tell apart the effects of {len(names)} inputs."
        )
    return notes


def independence(errors: Floats) -> Floats:
    """Return 1 / (how many outputs share each output's errors): 1 if none does.

    Squared correlations are counted, less the amount that chance gives with this many runs.
    """
    known = np.isfinite(errors).astype(float)
    scores = np.nan_to_num(errors).clip(-3, 3)
    squares = (scores**2).T @ known
    shared = (scores.T @ scores) ** 2 / np.maximum(squares * squares.T, 1e-300)
    pairs = known.T @ known
    chance = 1 / np.maximum(pairs, 2)
    shared = np.where(pairs >= 4, (shared - chance) / (1 - chance), 0.0)
    np.fill_diagonal(shared, 1.0)
    return 1 / np.maximum(shared.sum(axis=1), 1)
