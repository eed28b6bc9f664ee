"""Bayesian history matching in Jupyter, with sliders on every judgement.

Each public name is imported when it is first used, so that importing the package stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hmwidgets.errors import InputError

if TYPE_CHECKING:
    from hmwidgets.apps.experiments import explore_experiments
    from hmwidgets.apps.explorer import explore
    from hmwidgets.match.volume import Volume
    from hmwidgets.report.reports import write_reports
    from hmwidgets.simulate.function import vectorised
    from hmwidgets.study.boundaries import Boundary
    from hmwidgets.study.discrepancy import estimate_discrepancy
    from hmwidgets.study.emulators import Emulators, fit_emulators
    from hmwidgets.study.experiments import Experiments, choose_experiments, rank_experiments
    from hmwidgets.study.sampling import sample_region
    from hmwidgets.study.study import Study

__version__ = "0.1.0"
__all__ = [
    "Boundary",
    "Emulators",
    "Experiments",
    "InputError",
    "Study",
    "Volume",
    "choose_experiments",
    "estimate_discrepancy",
    "explore",
    "explore_experiments",
    "fit_emulators",
    "rank_experiments",
    "sample_region",
    "vectorised",
    "write_reports",
]

_HOMES = {
    "Boundary": "study.boundaries",
    "Emulators": "study.emulators",
    "Experiments": "study.experiments",
    "Study": "study.study",
    "Volume": "match.volume",
    "choose_experiments": "study.experiments",
    "estimate_discrepancy": "study.discrepancy",
    "explore": "apps.explorer",
    "explore_experiments": "apps.experiments",
    "rank_experiments": "study.experiments",
    "fit_emulators": "study.emulators",
    "sample_region": "study.sampling",
    "vectorised": "simulate.function",
    "write_reports": "report.reports",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hmwidgets' has no attribute {name!r}")
    return getattr(import_module(f"hmwidgets.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
