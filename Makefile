# Each target sets up .venv on first use. PYTHON chooses the interpreter, and VENV the folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs release-test

demo: $(VENV)/.has-package
	$(BIN)/bayesnoise compare

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-dev
	$(BIN)/mkdocs build --strict

# The notebooks, the code in the docs, the report in Chromium, clean installs and the long recoveries.
release-test: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -m release --numprocesses auto --maxprocesses 4

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing into $(VENV); the first time takes a few minutes."
	$(BIN)/pip install --quiet --editable '.$(if $(filter package,$*),,[$*])'
	@touch $@
