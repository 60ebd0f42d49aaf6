PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := app collector estimators events exporters monitor workbench
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict

.PHONY: demo test test-peers test-instrumentors check format bench

demo: $(VENV)/runtime
	$(BIN)/pickwatch demo

test: $(VENV)/dev
	$(BIN)/pytest -n 2 -m "not peers"

# Needs `prometheus` on the PATH.
test-peers: $(VENV)/dev
	$(BIN)/pytest -m peers

# Needs `node` and `npm` on the PATH. The libraries under test get an environment of their own.
test-instrumentors:
	$(PYTHON) -m venv $(VENV)-instrumentors
	$(VENV)-instrumentors/bin/pip install --quiet --config-settings editable_mode=strict --editable .
	$(VENV)-instrumentors/bin/pip install --quiet --requirement tests/instrumentors/requirements.txt
	cd tests/instrumentors && npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock
	$(VENV)-instrumentors/bin/pytest -m peers tests/instrumentors

check: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(VENV)/dev
	$(BIN)/python benchmarks/ingest.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# A strict editable install links each file, so it is redone when a folder gains or loses one.
SOURCES := pyproject.toml constraints.txt $(shell find $(PACKAGES) -type d -not -name __pycache__)

$(VENV)/runtime: $(SOURCES) | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/dev: $(SOURCES) | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	@touch $@ $(VENV)/runtime
