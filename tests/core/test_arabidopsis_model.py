from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from hmwidgets.models import arabidopsis

RUNS = pd.read_csv(Path(__file__).with_name("arabidopsis_runs.csv"))


def test_reference_runs_of_which_the_last_four_match():
    targets, found = arabidopsis.TARGETS.set_index("name"), arabidopsis.simulate(RUNS)
    assert_allclose(found, RUNS[targets.index], atol=1e-8)
    matches = ((found >= targets.lower) & (found <= targets.upper)).all(axis=1)
    assert list(matches) == [False] * 8 + [True] * 4


def change(_, state, k, transcription, inactivation, fa, fc, fe):
    """Table 4.1 of Jackson (2018), with each equation's own time scale set to 1."""
    A, C, E, R, M, P, S, T, X, N, Pi, W = state
    leaving = k.k25a_k24 * W / (1 + A / k.k25b)
    made = 1 + k.k1a_k2 / (1 + X / k.k1) + k.k2a_k2 * E / (1 + C / k.k2b) * P / (k.k2c + P)
    return [
        made + fa * k.VIAA_k2 - (k.k3_k2 + k.k3a_k2 * W / (k.k3auxin + A)) * A,
        1 / (1 + A / k.k18) + fc * k.VCK_k18a - k.k19_k18a * C,
        1 + k.k12a_k12 * A * C + fe * k.VACC_k12 - k.k13_k12 * E,
        A * (1 - R) - k.k5_k4 * R,
        transcription * k.k6w_k7 * R / (1 + E / k.k6a) - M,
        M - k.k9_k8 * P,
        (1 + k.k10a_k10 * P) * (0.3 - S) - inactivation * k.k11_k10 * E * S,
        S * (0.3 - T) - k.k15_k14 * T,
        0.3 - T - k.k17_k16a * X,
        k.k20a_k21 * X / (k.k20b + C) * A / (k.k20c + A) - N,
        k.k22a_k23 * N - Pi - Pi + leaving,
        Pi - leaving,
    ]


@pytest.mark.parametrize(
    ("row", "genotype", "regime"), [(0, "WT", ""), (9, "PLSox", "fafc"), (10, "plsetr1", "fe")]
)
def test_steady_states_solve_the_differential_equations(row, genotype, regime):
    k = next(RUNS[row:].itertuples())
    plant = {"WT": (1, 1), "PLSox": (k.k6m, 1), "plsetr1": (0, k.k11m)}[genotype]
    feeds = [feed in regime for feed in ("fa", "fc", "fe")]
    start = [0.1, 0.1, 0.1, 1, 0.1, 0.1, 0.3, 0.3, 0.1, 0, 0, 0]
    end = solve_ivp(change, (0, 1e6), start, "LSODA", args=(k, *plant, *feeds), atol=1e-12).y[:, -1]
    rates = {name: np.array([value]) for name, value in k._asdict().items()}
    levels = arabidopsis.steady_state(rates, genotype, regime)
    found = [levels[name][0] for name in arabidopsis.CHEMICALS]
    assert_allclose(found, [*end[[0, 4, 1, 2]], (end[11] + 6 * end[10]) / 7], rtol=1e-4, atol=1e-9)
