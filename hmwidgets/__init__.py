"""Bayesian history matching in Jupyter, with sliders on every judgement.

Each public name is imported when it is first used, so that importing the package stays quick.
"""

from hmwidgets.errors import InputError
lazy from hmwidgets.apps.experiments import explore_experiments
lazy from hmwidgets.apps.explorer import explore
lazy from hmwidgets.match.volume import Volume
lazy from hmwidgets.report.reports import write_reports
lazy from hmwidgets.simulate.function import vectorised
lazy from hmwidgets.study.boundaries import Boundary
lazy from hmwidgets.study.discrepancy import estimate_discrepancy
lazy from hmwidgets.study.emulators import Emulators, fit_emulators
lazy from hmwidgets.study.experiments import Experiments, choose_experiments, rank_experiments
lazy from hmwidgets.study.sampling import sample_region
lazy from hmwidgets.study.study import Study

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


def __dir__() -> list[str]:
    return __all__
