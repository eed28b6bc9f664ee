import numpy as np
import pandas as pd
import pytest

import hmwidgets as hm


def _model(points):
    a, b, c = (points[name].to_numpy() for name in "abc")
    columns = {"seen": a + b, "p": 3 * a, "q": 3 * a + 0.4 * b, "r": np.exp(1.2 * b)}
    return pd.DataFrame(columns | {"s": 4 * a * c, "t": np.sin(5 * c), "flat": 0.05 * b})


@pytest.fixture(scope="session")
def model():
    return _model


@pytest.fixture(scope="session")
def points():
    return pd.DataFrame(np.random.default_rng(1).random((200, 3)), columns=list("abc"))


@pytest.fixture(scope="session")
def outputs(points):
    return _model(points).drop(columns="seen")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """One wave, with one output observed and six not. No test may change it."""
    study = hm.Study.create(
        tmp_path_factory.mktemp("experiments") / "study",
        dict.fromkeys("abc", (0, 1)),
        {"seen": {"value": 1.0, "sd": 0.15}},
        seed=1,
        emulator={"model": "process", "kernel": "gaussian", "warp": False, "input_warp": False},
    )
    design = study.propose(70, method="random")
    study.add_wave(design.join(_model(design)))
    return study
