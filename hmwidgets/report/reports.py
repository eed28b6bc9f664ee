"""The reports of a study: one for each wave, and one for the whole."""

import os
from pathlib import Path

from hmwidgets.errors import InputError
from hmwidgets.report.running import Report, run_reports
from hmwidgets.report.template import Template
from hmwidgets.study.study import Study


def write_reports(
    study: Study, wave: int | None = None, *, template: str | os.PathLike[str] | None = None
) -> list[Path]:
    """Write the report of one wave, or of all and of the whole study. Return the HTML files.

    A ``template`` is run in place of the built-in ones: for each wave or, if its parameters have
    ``study`` but no ``wave``, once, into files named after it.
    """
    waves, folder, own = study.waves_until(wave), study.path / "reports", {"study": str(study.path)}
    chosen = Template.read("wave" if template is None else template)
    if "study" in chosen.parameters and "wave" not in chosen.parameters:
        if wave is not None:
            raise InputError(
                f"The template {chosen.path} has no parameter 'wave'. Add one, or name no wave."
            )
        return run_reports([Report(chosen, folder / chosen.path.stem, own)])
    reports = [
        Report(chosen, folder / f"wave-{each.number:02d}", own | {"wave": each.number})
        for each in (waves if wave is None else waves[-1:])
    ]
    if wave is None and template is None:
        reports.append(Report(Template.read("study"), folder / "study", own))
    return run_reports(reports)
