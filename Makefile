PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --editable

# Prints the version and the installation that an interpreter, or its virtual environment, comes from.
IDENTIFY := -c 'import os, sys; print("%d.%d" % sys.version_info[:2], os.path.realpath(sys.base_prefix))'

BENCHMARKS := solvers family linear logistic precomputed estimators features sizes verify verify_large path svccv lab explorer interrupts kkt dualize

.PHONY: demo test test-quick lint bench stress notebooks docs FORCE

demo: .venv/installed
	@$(BIN)/python -c 'import ecos' 2>/dev/null || $(INSTALL) ".[ecos]" 2>.venv/ecos.log || \
	  echo "ECOS is missing: its build needs a C compiler and Python's headers (see .venv/ecos.log). The demo runs without it."
	$(BIN)/karush verify overlapping

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses=auto

test-quick: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses=auto -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check karush tests benchmarks
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit 1; done

stress: .venv/installed-dev
	for name in stress stress_kkt diagnoses diagnoses_variants pairs; do $(BIN)/python -m benchmarks.$$name || exit 1; done
	if [ -n "$$KARUSH_DATA" ]; then $(BIN)/python -m benchmarks.maros_meszaros; fi

notebooks: .venv/installed-notebooks
	$(BIN)/jupyter lab notebooks

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "The manual is build/docs/index.html"

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) ".[$*]"
	@touch $@

# Checked on every run, and rewritten only if .venv is missing or another interpreter made it.
.venv/pyvenv.cfg: FORCE
	@expected=$$($(PYTHON) $(IDENTIFY) 2>/dev/null); \
	if [ "$${expected%% *}" != "$(PYTHON_VERSION)" ]; then \
	  echo "karush needs Python $(PYTHON_VERSION), and '$(PYTHON)' is missing or is another version." >&2; \
	  echo "Install it with 'uv python install $(PYTHON_VERSION)', with 'pyenv install $(PYTHON_VERSION)' or from python.org," >&2; \
	  echo "or give its path: make PYTHON=/path/to/python$(PYTHON_VERSION)" >&2; \
	  exit 1; \
	fi; \
	if [ "$$($(BIN)/python $(IDENTIFY) 2>/dev/null)" != "$$expected" ]; then \
	  echo "Creating .venv with $(PYTHON)"; \
	  $(PYTHON) -m venv --clear .venv; \
	fi
