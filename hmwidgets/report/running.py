"""Run templates with papermill, several at once, each into a notebook and an HTML page."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from hmwidgets.errors import InputError
from hmwidgets.progress import progress
from hmwidgets.report.kernel import Kernels
from hmwidgets.report.template import KERNEL, Template
from hmwidgets.study.folder import write_whole
from hmwidgets.threads import thread_count

_MOST_KERNELS = 8
_ADDED_BY_PAPERMILL = {"injected-parameters", "papermill-error-cell-tag"}


@dataclass(frozen=True)
class Report:
    """A template to run with these parameters. ``stem`` is the files' path without an ending."""

    template: Template
    stem: Path
    parameters: Mapping[str, Any]

    def file(self, ending: str) -> Path:
        return self.stem.with_name(self.stem.name + ending)


def _failure(report: Report, executed: NotebookNode, cause: str) -> InputError:
    """Keep the failed notebook for the user to look at, and name the template's cell."""
    write_whole(report.file(".failed.ipynb"), nbformat.writes(executed))
    cells = [c for c in executed.cells if not _ADDED_BY_PAPERMILL & set(c.metadata.get("tags", []))]
    states = [cell.metadata.get("papermill", {}).get("status") for cell in cells]
    index = next((k for k, state in enumerate(states) if state != "completed"), len(cells) - 1)
    start = cells[index].source.strip().partition("\n")[0][:70]
    return InputError(
        f"The report {report.stem.name} failed in cell {index + 1} of {report.template.path} "
        f"({start}): {cause}\nAny earlier report is still in place. The full error is in "
        f"{report.file('.failed.ipynb')}."
    )


def _execute(report: Report, kernels: Kernels) -> NotebookNode:
    with tempfile.TemporaryDirectory(prefix="hmw-") as scratch:
        given, result = Path(scratch, "template.ipynb"), Path(scratch, "report.ipynb")
        nbformat.write(report.template.notebook, given)
        manager = kernels.manager_class(isolated=report.template.is_built_in)
        try:
            executed = papermill.execute_notebook(
                # Papermill fills in any {field} of a path.
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (given, result)),
                parameters=dict(report.parameters),
                kernel_name=KERNEL["name"],
                kernel_manager_class=manager,
                progress_bar=False,
                autosave_cell_every=0,
                start_timeout=300,
                iopub_timeout=300,  # the default 4 s is too short on a busy machine
                shutdown_kernel="immediate" if report.template.is_built_in else "graceful",
            )
        except papermill.PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}"
            raise _failure(report, nbformat.read(result, 4), cause) from None
        except DeadKernelError:
            if kernels.stopped:
                raise
            cause = "Python stopped without a message. It may have run out of memory."
            raise _failure(report, nbformat.read(result, 4), cause) from None
    executed.metadata.papermill.update(
        input_path=report.template.path.name, output_path=report.file(".ipynb").name
    )
    return executed


def run_reports(reports: Sequence[Report]) -> list[Path]:
    """Write each report, and return the HTML files. One that fails does not stop the others."""
    for report in reports:
        if report.template.path in {report.file(e).resolve() for e in (".ipynb", ".failed.ipynb")}:
            raise InputError(
                f"The report would replace its own template, {report.template.path}. "
                "Keep the template in another folder."
            )
    workers = max(1, min(len(reports), thread_count(), _MOST_KERNELS))
    kernels, failures = Kernels(thread_count() // workers), {}
    # Threads also keep the kernels' event loops apart from that of a notebook which calls this.
    pool = ThreadPoolExecutor(workers)
    try:
        latest_first = reversed(range(len(reports)))  # the slowest should not start last
        running = {pool.submit(_execute, reports[k], kernels): k for k in latest_first}
        # Slow, so imported while the kernels run. A lazy import would wait until one has ended.
        from hmwidgets.report.page import to_html

        with progress("Writing reports", len(reports), "report") as bar:
            for future in as_completed(running):
                report = reports[number := running.pop(future)]
                try:
                    executed = future.result()
                except InputError as error:
                    failures[number] = str(error)
                else:
                    page = to_html(executed, report.template.path.parent)
                    write_whole(report.file(".ipynb"), nbformat.writes(executed))
                    write_whole(report.file(".html"), page)
                    report.file(".failed.ipynb").unlink(missing_ok=True)
                bar.update()
    finally:
        kernels.stop()
        pool.shutdown(cancel_futures=True)
    if failures:
        first, *others = sorted(failures)
        names = ", ".join(reports[k].stem.name for k in others)
        raise InputError(failures[first] + (f" These failed too: {names}." if others else ""))
    return [report.file(".html") for report in reports]


def run_template(
    template: str | os.PathLike[str], stem: str | os.PathLike[str], **parameters: Any
) -> Path:
    """Run a notebook file, or a built-in template by name, into STEM.ipynb and STEM.html.

    Parameters are plain data, such as numbers, text, lists and dicts. Return the HTML file.
    """
    return run_reports([Report(Template.read(template), Path(stem).absolute(), parameters)])[0]
