PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint bench install compiled

demo: install
	$(BIN)/snakemake --cores all --quiet rules host

test: compiled
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: compiled
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m slow

# The tests start hundreds of processes, which under PYTHONDONTWRITEBYTECODE would each compile this.
compiled: install
	$(BIN)/python -m compileall -q src

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: install
	$(BIN)/python -m benchmarks

install: .venv/installed

.venv/installed: pyproject.toml envs/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dyadlab needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint envs/constraints.txt --editable ".[dev]"
	touch $@
