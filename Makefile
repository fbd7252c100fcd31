PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
BACKENDS := .venv/backends-ready

.PHONY: report test test-slow lint verify setup schema

report: $(READY)
	$(BIN)/snakemake --cores 8

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: $(BACKENDS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

verify: $(READY)
	for folder in results/published/*/; do $(BIN)/rlbench verify $$folder || exit; done
	$(BIN)/snakemake --cores 1 regenerate

setup: $(READY)

schema: $(READY)
	$(BIN)/python -m rlbench.config.json_schema > workflow/schemas/config.schema.json

$(READY): envs/requirements.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rlbench needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement envs/requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q rlbench
	touch $@

$(BACKENDS): $(READY) envs/backends.txt
	$(BIN)/python -m pip install --quiet --no-deps --requirement envs/backends.txt
	touch $@
