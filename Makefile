# Each target sets up .venv on first use. PYTHON chooses the interpreter, and VENV the folder.
# UV, the path of uv, installs much faster than pip. WORKERS is the number of test processes.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= auto
BIN := $(VENV)/bin
INSTALL := $(if $(UV),$(UV) pip install --python $(BIN)/python,$(BIN)/pip install)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 4

.PHONY: demo test lint docs release-test

demo: $(VENV)/.has-package
	$(BIN)/bayesnoise compare --jobs -1

test: $(VENV)/.has-test
	$(PYTEST) --dist loadfile

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-dev
	$(BIN)/mkdocs build --strict

# The notebooks, the code in the docs, the report in Chromium, clean installs and the long recoveries.
release-test: $(VENV)/.has-dev
	$(PYTEST) --dist loadgroup -m release

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing into $(VENV); the first time can take a few minutes."
	$(INSTALL) --quiet --editable '.$(if $(filter package,$*),,[$*])'
	@touch $@
