"""Turn a study into a folder that Binder can open, and set up the image that Binder builds."""

import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

import tomli_w
lazy from jupyter_server.config_manager import BaseJSONConfigManager

import hmwidgets
from hmwidgets.errors import InputError
from hmwidgets.report import template
from hmwidgets.report.lab import starter
from hmwidgets.study.folder import write_whole
from hmwidgets.study.run_store import RunStore
from hmwidgets.study.study import Study
lazy from hmwidgets.plots.catalogue import plot

APP = "app"
_PUBLISHED = ("study.toml", "runs/*.csv", "waves/*/*.json", "waves/*/*.npz", "reports/*.html")
_PACKAGE = "binder/package"
_ENVIRONMENT = """\
# repo2docker has no Python 3.15, so postBuild makes an environment that has, and start enters it.
channels:
  - conda-forge
dependencies:
  - micromamba
"""
_POST_BUILD = f"""\
#!/bin/bash
set -euo pipefail
micromamba create --yes --quiet --prefix "$PWD/binder/.env" --channel conda-forge python=3.15 pip
binder/start pip install --quiet --no-cache-dir jupyter-server-proxy ./{_PACKAGE}
binder/start hmw binder study --prepare
"""
_START = """\
#!/bin/bash
export PATH="$(dirname "$(realpath "$0")")/.env/bin:$PATH"
exec "$@"
"""
_README = f"""\
# A history match to explore

Push this folder to a public GitHub repository, and put its owner and name in place of
OWNER/REPOSITORY below. The first visit builds the environment, which takes some minutes.

- [Move the sliders](https://mybinder.org/v2/gh/OWNER/REPOSITORY/HEAD?urlpath={APP}/)
- [Open the notebook](https://mybinder.org/v2/gh/OWNER/REPOSITORY/HEAD?labpath=study/explore.ipynb)

`study/` holds the inputs, targets, runs, waves and any reports. `{_PACKAGE}/` is the copy of
hmwidgets that reads them.
"""


def _copy_package(destination: Path) -> None:
    """Copy the hmwidgets that is running, so that Binder reads the study with this very version."""
    package, installed = destination / "hmwidgets", distribution("hmwidgets")
    ignored = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(Path(hmwidgets.__file__).parent, package, ignore=ignored)
    shutil.copytree(
        template.FOLDER, package / "report/templates", ignore=ignored, dirs_exist_ok=True
    )
    project = {
        "name": "hmwidgets",
        "version": hmwidgets.__version__,
        "dependencies": [need for need in installed.requires or [] if "extra ==" not in need],
        "scripts": {script.name: script.value for script in installed.entry_points},
    }
    build = {"requires": ["hatchling"], "build-backend": "hatchling.build"}
    write_whole(
        destination / "pyproject.toml", tomli_w.dumps({"build-system": build, "project": project})
    )
    write_whole(destination / "LICENSE", installed.read_text("licenses/LICENSE") or "MIT\n")


def _run_hashes(study: Path) -> set[str]:
    store = RunStore(study, ())
    return set(store.hashes(store.names()).values())


def _require_room(study: Study, folder: Path) -> None:
    """Accept a new or empty folder, or an earlier export that has no run of its own."""
    source = study.path.resolve()
    if folder.is_relative_to(source) or source.is_relative_to(folder):
        raise InputError(f"{folder} overlaps the study. Choose a folder beside it.")
    if Path(hmwidgets.__file__).resolve().is_relative_to(folder / _PACKAGE):
        raise InputError(f"{folder} holds the hmwidgets that is running. Choose another folder.")
    if (folder / _PACKAGE).is_dir():
        if _run_hashes(folder / "study") - _run_hashes(source):
            raise InputError(f"{folder} holds runs that {source} lacks. Choose another folder.")
    elif folder.is_file() or any(path.name != ".git" for path in folder.glob("*")):
        raise InputError(f"{folder} is not empty. Choose a new folder.")


def export(study: Study, destination: Path | None = None) -> Path:
    """Write the folder, by default beside the study, or bring an earlier export up to date.

    The simulator's code and logs are left out.
    """
    study.waves_until(None)
    if study.definition.own_emulator:
        raise InputError(
            "This study uses your own emulator, whose code is not saved, so Binder could not "
            "explore it. Share its reports instead."
        )
    folder = (destination or Path(f"{study.path.resolve()}-binder")).expanduser().resolve()
    _require_room(study, folder)
    for replaced in (_PACKAGE, "study/waves"):
        shutil.rmtree(folder / replaced, ignore_errors=True)
    _copy_package(folder / _PACKAGE)
    for path in (path for pattern in _PUBLISHED for path in study.path.glob(pattern)):
        write_whole(folder / "study" / path.relative_to(study.path), path.read_bytes())
    starter(folder / "study")
    scripts = {"binder/postBuild": _POST_BUILD, "binder/start": _START}
    texts = {"binder/environment.yml": _ENVIRONMENT, "README.md": _README}
    for name, text in (scripts | texts | {".gitattributes": "* -text\n"}).items():
        if not (folder / name).exists():
            write_whole(folder / name, text)
    for name in scripts:
        (folder / name).chmod(0o755)
    return folder


def prepare(study: Study, settings: Path | None = None) -> None:
    """Have this environment's Jupyter server offer the explorer at /app/, behind its own login.

    ``settings`` is the folder of Jupyter's settings, by default the environment's.
    """
    plot(study, "pairs")  # compiles the numba kernels, so that no visitor waits for that
    starter(study.path)
    place = str(study.path).replace("{", "{{").replace("}", "}}")
    serve = [sys.executable, "-P", "-m", "hmwidgets.cli", "serve", place]
    server = {
        "command": [*serve, "--port", "{port}", "--prefix", "{base_url}" + APP],
        "absolute_url": True,
        # The public host is not known yet. Jupyter checks a visitor's origin, as well as the login.
        "request_headers_override": {"Origin": "http://localhost:{port}"},
        "timeout": 120,
        "launcher_entry": {"title": "Explore the study"},
    }
    manager = BaseJSONConfigManager(config_dir=str(settings or Path(sys.prefix, "etc/jupyter")))
    manager.update("jupyter_server_config", {"ServerProxy": {"servers": {APP: server}}})
