PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

# The workers fill the cores, so BLAS threads would only wait on each other.
PYTEST := pytest --numprocesses auto --dist worksteal
test test-lowest: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-lowest test-wheel lint vignettes docs

demo: .venv/has-package
	@$(BIN)/python -c 'from kdrstat import datasets, kdr; print(kdr("Status ~ .", data=datasets.load("banknote"), d=2).summary())'

test: .venv/has-tools
	$(BIN)/$(PYTEST)

# pip cannot choose the lowest version that each bound allows, and uv can.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python \
		--resolution lowest-direct --editable ".[test]"
	$(LOWEST)/bin/$(PYTEST)

test-wheel: .venv/has-tools
	$(BIN)/python .ci/try_wheel.py

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

vignettes: .venv/has-tools
	$(BIN)/python vignettes/build.py

# The root is the source, so that the pages' links work both in the repository and on the site.
docs: .venv/has-tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-tools: .venv/has-package
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
