"""What the outputs are expected to be over the whole region, with or without a target."""

import numpy as np
import pandas as pd

from hmwidgets.emulate import student
from hmwidgets.emulate.derived import unaimed
from hmwidgets.errors import InputError, require_choice
from hmwidgets.study.wave import Wave

_SHARES = (0.025, 0.25, 0.5, 0.75, 0.975)
_POINTS = 4000


def project(wave: Wave, names: list[str]) -> pd.DataFrame:
    """Return each output's mean, sd and quantiles for an input drawn uniformly from the region.

    They include the emulator's error, whose part of the sd is also given alone.
    """
    for name in names:
        require_choice("The output", name, wave.record.outputs)
    if wave.volume.value == 0:
        raise InputError("The region is empty, so there is nothing to project over.")
    points, emulators = wave.arrays.population.points, unaimed(wave.emulators_of(names))
    latent = emulators.latent(points[:: len(points) // _POINTS + 1])
    mean, variance = emulators.unwarp(latent)
    shares = np.random.default_rng(0).permutation(len(mean))[:, None] + 0.5
    draws = latent._replace(mean=student.quantile(shares / len(mean), *latent))
    quantiles = np.quantile(emulators.quantile(draws, 0.5), _SHARES, axis=0)
    columns = {"mean": mean.mean(axis=0), "sd": np.sqrt(mean.var(axis=0) + variance.mean(axis=0))}
    columns |= {f"{100 * share:g}%": row for share, row in zip(_SHARES, quantiles, strict=True)}
    columns["emulator_sd"] = np.sqrt(variance.mean(axis=0))
    return pd.DataFrame(columns, pd.Index(names, name="output"))
