import pytest
from explorer_oracle import awkward_study

from hmwidgets.study.view import View


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A view of a two-wave study under the joint rule. No test may change the study."""
    return View.of(awkward_study(tmp_path_factory.mktemp("awkward") / "study"))


@pytest.fixture(scope="session")
def textbook(tmp_path_factory):
    """The same under the textbook maximum."""
    return View.of(awkward_study(tmp_path_factory.mktemp("textbook") / "study", rule="max"))
