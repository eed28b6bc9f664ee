"""Hormonal crosstalk in the root of *Arabidopsis thaliana*: 31 inputs and 32 targets.

The model is that of Liu et al. (2010, 2013), as set up by Jackson (2018), chapter 4. An input
named ``p_q`` is the ratio of rate constants p / q. An output ``genotype_regime_chemical`` is the
log of a steady level over that in the unfed wild type.
"""

from collections.abc import Mapping
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd

from hmwidgets.arrays import Floats
from hmwidgets.simulate.function import vectorised

INPUTS = pd.read_csv(str(files("hmwidgets.models") / "arabidopsis_inputs.csv"))
TARGETS = pd.read_csv(str(files("hmwidgets.models") / "arabidopsis_targets.csv"))

GENOTYPES = ("WT", "pls", "PLSox", "etr1", "plsetr1")
REGIMES = ("", "fa", "fc", "fe", "fafc", "fafe", "fcfe", "fafcfe")
CHEMICALS = ("Auxin", "PLSm", "CK", "ET", "PIN")
INTERIOR_TO_MEMBRANE = 6.0

Rates = Mapping[str, Floats]


def _balance(auxin: Floats, k: Rates, genotype: str, regime: str) -> dict[str, Floats]:
    """Return the levels at which all but auxin is steady, and auxin's own net gain."""
    transcription = k["k6w_k7"] * (k["k6m"] if genotype == "PLSox" else "pls" not in genotype)
    inactivation = k["k11_k10"] * (k["k11m"] if "etr1" in genotype else 1.0)
    ck = (k["k18"] / (k["k18"] + auxin) + ("fc" in regime) * k["VCK_k18a"]) / k["k19_k18a"]
    et = (1 + k["k12a_k12"] * auxin * ck + ("fe" in regime) * k["VACC_k12"]) / k["k13_k12"]
    mrna = transcription * auxin / (auxin + k["k5_k4"]) * k["k6a"] / (k["k6a"] + et)
    peptide = mrna / k["k9_k8"]
    activation = 1 + k["k10a_k10"] * peptide
    receptor = 0.3 * activation / (activation + inactivation * et)
    signal = 0.3 * k["k15_k14"] / ((k["k15_k14"] + receptor) * k["k17_k16a"])
    inner = k["k22a_k23"] * k["k20a_k21"] * signal / (k["k20b"] + ck) * auxin / (k["k20c"] + auxin)
    membrane = inner * (1 + auxin / k["k25b"]) / k["k25a_k24"]
    gain = (
        1
        + k["k1a_k2"] / (1 + signal / k["k1"])
        + k["k2a_k2"] * et / (1 + ck / k["k2b"]) * peptide / (k["k2c"] + peptide)
        + ("fa" in regime) * k["VIAA_k2"]
        - (k["k3_k2"] + k["k3a_k2"] * membrane / (k["k3auxin"] + auxin)) * auxin
    )
    pin = (membrane + INTERIOR_TO_MEMBRANE * inner) / (1 + INTERIOR_TO_MEMBRANE)
    return {"Auxin": auxin, "PLSm": mrna, "CK": ck, "ET": et, "PIN": pin, "gain": gain}


def steady_state(k: Rates, genotype: str = "WT", regime: str = "") -> dict[str, Floats]:
    """Return one plant's steady levels: the first root of auxin's gain on the way from 0.1."""

    def gaining(auxin: Floats) -> Floats:
        return np.sign(_balance(auxin, k, genotype, regime)["gain"])

    near = np.full(len(k["k1"]), 0.1)
    direction = gaining(near)
    step = 1.2**direction
    while (unmet := (gaining(near * step) == direction) & (direction != 0)).any():
        near = np.where(unmet, near * step, near)
    for _ in range(48):
        step = np.sqrt(step)
        near = np.where(gaining(near * step) == direction, near * step, near)
    return _balance(near, k, genotype, regime)


def outputs(points: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the named outputs, observed or not, at each row of ``points``."""
    rates = {name: points[name].to_numpy(float) for name in INPUTS["name"]}
    plants: dict[tuple[str, str], dict[str, Floats]] = {}

    def level(genotype: str, regime: str, chemical: str) -> Floats:
        if (genotype, regime) not in plants:
            plants[genotype, regime] = steady_state(rates, genotype, regime)
        return np.log(plants[genotype, regime][chemical])

    columns = {}
    for name in names:
        *parts, chemical = name.split("_")
        genotype = parts[0] if parts[0] in GENOTYPES else "WT"
        regime = parts[-1] if parts[-1] in REGIMES else ""
        columns[name] = level(genotype, regime, chemical)
        if not name.startswith("WT_"):
            columns[name] -= level("pls" if name == "pls_fe_Auxin" else "WT", "", chemical)
    return pd.DataFrame(columns, index=points.index)


def candidate_names() -> list[str]:
    """Return the 149 experiments that could be made next (Jackson 2018, section 6.8.1)."""
    names = [
        "_".join(part for part in (genotype, regime, chemical) if part not in ("WT", ""))
        for genotype, regime, chemical in product(GENOTYPES, REGIMES, CHEMICALS)
        if (genotype, regime) != ("WT", "") and not ("pls" in genotype and chemical == "PLSm")
    ]
    return [name for name in names if name not in set(TARGETS["name"])]


@vectorised
def simulate(points: pd.DataFrame) -> pd.DataFrame:
    """Return the 32 observed outputs at each row of ``points``."""
    return outputs(points, list(TARGETS["name"]))
