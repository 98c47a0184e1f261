PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The notebook's kernel is then this environment's, whatever else is installed.
export PATH := $(CURDIR)/$(BIN):$(PATH)
export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: run lab test test-journeys test-all lint bench lock

run: $(READY)
	mkdir -p build
	$(BIN)/jupyter nbconvert --to notebook --execute notebooks/quickstart.ipynb --output-dir build
	$(BIN)/python scripts/print_outputs.py build/quickstart.ipynb

lab: $(READY)
	$(BIN)/jupyter lab notebooks/quickstart.ipynb

test: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not journey and not exhaustive"

test-journeys: $(READY)
	$(BIN)/pytest -q -n 2 -m "journey and not exhaustive"

test-all: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Needs uv. The lock names no index, so it installs from whichever one pip is set to use.
lock:
	uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sky-jupyter needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --require-hashes -r requirements.lock
	$(BIN)/python -m pip install -q --no-deps --no-build-isolation -e .
	touch $@
