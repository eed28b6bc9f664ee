import shutil

import pytest

import hmwidgets as hm
from hmwidgets.models import sir


@pytest.fixture(scope="session")
def sir_study(tmp_path_factory):
    """Three waves on the SIR model. Tests share it, so none may change it."""
    folder = tmp_path_factory.mktemp("sir") / "study"
    study = hm.Study.create(folder, sir.INPUTS, sir.TARGETS, simulator=sir.simulate, seed=1)
    study.run(1, 30)
    study.run(2, 90)
    return study


@pytest.fixture
def sir_copy(sir_study, tmp_path):
    """A copy of the SIR study that a test may change."""
    return hm.Study.open(shutil.copytree(sir_study.path, tmp_path / "study"))
