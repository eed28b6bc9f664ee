PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint lab system-chromium

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/hmw demo sir sir-study

lab: .venv/installed
	$(BIN)/hmw lab notebooks

# Needs no packages, so with --jobs it runs beside pip.
system-chromium:
	$(PYTHON) tests/get_chromium.py --system-only

test: CHOSEN := -m "not slow"
test test-all: .venv/installed-dev system-chromium
	$(BIN)/python tests/get_chromium.py
	$(BIN)/python -m pytest --numprocesses=3 --dist=worksteal $(CHOSEN)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
