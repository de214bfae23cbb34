PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint vignettes

demo: .venv/has-package
	@$(BIN)/python -c 'from kdrstat import datasets, kdr; print(kdr("Status ~ .", data=datasets.load("banknote"), d=2).summary())'

test: .venv/has-tools
	$(BIN)/pytest

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

vignettes: .venv/has-tools
	$(BIN)/python vignettes/build.py

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-package
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
