PYTHON ?= python3
BIN := .venv/bin
PINS := envs/requirements.txt
INSTALL := $(BIN)/python -m pip install --quiet

# One environment that grows in three steps: for the default suite, the tests, and the slow tests.
DEFAULT_SUITE := .venv/default-suite-ready
READY := .venv/ready
BACKENDS := .venv/backends-ready

.PHONY: report test test-slow lint verify setup setup-backends schema

report: $(DEFAULT_SUITE)
	$(BIN)/snakemake --cores 8

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

# tests/conftest.py puts the longest files first, where xdist would go by their number of tests.
test-slow: $(BACKENDS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

verify: $(DEFAULT_SUITE)
	for folder in results/published/*/; do $(BIN)/rlbench verify $$folder || exit; done
	$(BIN)/snakemake --cores 1 regenerate

setup: $(READY)

setup-backends: $(BACKENDS)

schema: $(READY)
	$(BIN)/python -m rlbench.config.schema > workflow/schemas/config.schema.json

$(DEFAULT_SUITE): envs/default-suite.txt $(PINS) pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rlbench needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --constraint $(PINS) --requirement envs/default-suite.txt --editable .
	$(BIN)/python -m compileall -q rlbench
	touch $@

$(READY): $(DEFAULT_SUITE) tests/shortcuts.pth
	$(INSTALL) --requirement $(PINS)
	cp tests/shortcuts.pth .venv/lib/python3*/site-packages/
	touch $@

$(BACKENDS): $(READY) envs/backends.txt
	$(INSTALL) --no-deps --requirement envs/backends.txt
	touch $@
