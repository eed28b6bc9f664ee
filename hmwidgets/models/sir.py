"""An epidemic in 1,000 people, 50 of them infected at first, seen at time 10.

People go from susceptible to infected at rate aSI S I / N, recover at rate aIR I, and lose their
immunity at rate aSR R. The ranges and targets are those of the hmer package's first example.
"""

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.simulate.function import vectorised

INPUTS = {"aSI": (0.1, 0.8), "aIR": (0.0, 0.5), "aSR": (0.0, 0.05)}
TARGETS = {
    "nS": {"lower": 580, "upper": 651},
    "nI": {"value": 169, "sd": 8.45},
    "nR": {"lower": 199, "upper": 221},
}


@vectorised
def simulate(points: pd.DataFrame) -> pd.DataFrame:
    """Return the numbers susceptible, infected and recovered for each row of ``points``."""
    infection, recovery, waning = points[list(INPUTS)].to_numpy(float).T

    def change(state: Floats) -> Floats:
        s, i, r = state
        infected, recovered, waned = infection * s * i / 1000, recovery * i, waning * r
        return np.array([waned - infected, infected - recovered, recovered - waned])

    # Fixed Runge-Kutta steps make each run's result independent of the others in its batch.
    state, step = np.tile([[950.0], [50.0], [0.0]], len(points)), 0.05
    for _ in range(200):
        k1 = change(state)
        k2 = change(state + step / 2 * k1)
        k3 = change(state + step / 2 * k2)
        state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + change(state + step * k3))
    return pd.DataFrame(state.T, points.index, list(TARGETS))
