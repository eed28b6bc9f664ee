"""A papermill notebook: one of those that come with hmwidgets, or the user's own."""

import os
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode
lazy from papermill.translators import PythonTranslator

from hmwidgets.errors import InputError, listed, require_choice

_HERE = Path(__file__).resolve().parent
# A wheel carries the templates inside the package. A checkout has them at its top level.
FOLDER = _HERE / "templates" if (_HERE / "templates").is_dir() else _HERE.parents[1] / "templates"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def built_in() -> dict[str, Path]:
    """Return the templates that come with hmwidgets, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.ipynb"))}


@dataclass(frozen=True)
class Template:
    path: Path
    notebook: NotebookNode

    @classmethod
    def read(cls, source: str | os.PathLike[str]) -> Template:
        """Read a notebook file, or the built-in template that has this name, such as "wave"."""
        path = built_in().get(str(source)) or Path(source).expanduser().resolve()
        if not path.is_file():
            raise InputError(
                f"There is no template {source}. Give a notebook file, or one of "
                f"{listed(built_in())}."
            )
        try:
            notebook = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
            notebook.metadata.kernelspec = KERNEL
            notebook.metadata.pop("widgets", None)
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    cell.update(outputs=[], execution_count=None)
        except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
            raise InputError(
                f"The template {path} is not a Jupyter notebook ({str(error)[:100]}). "
                "`hmw template wave FILE` writes one to start from."
            ) from error
        return cls(path, notebook)

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == FOLDER

    @property
    def parameters(self) -> list[str]:
        """The names that the cell tagged "parameters" gives defaults to."""
        cells = [c for c in self.notebook.cells if "parameters" in c.metadata.get("tags", [])]
        return [found.name for cell in cells[:1] for found in PythonTranslator.inspect(cell)]


def copy_template(name: str, destination: Path) -> Path:
    """Write a copy of a built-in template, for the user to edit."""
    require_choice("The template", name, built_in())
    path = destination / f"{name}.ipynb" if destination.is_dir() else destination
    if path.exists():
        raise InputError(f"{path} already exists. Name a new file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(built_in()[name].read_bytes())
    return path
