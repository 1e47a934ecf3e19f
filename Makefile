PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
MPI_VENV ?= .venv/mpi
NEST_CMAKE_OPTIONS ?=
# Idle threads that spin would take CPU time from the other test processes.
PASSIVE_THREADS := OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4

.PHONY: nest-mpi test-mpi run test docs test-board test-gpu test-pynn bench reproduce

run: .venv/installed
	$(BIN)/python run.py network=diamond backend=nest

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q snnexp hydra_plugins
	$(PASSIVE_THREADS) $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

test-board: .venv/installed-dev
	SNNEXP_BOARD=1 $(BIN)/pytest tests/backends/spinnaker/test_on_board.py
	SNNEXP_BOARD=1 $(BIN)/pytest -k spinnaker tests/backends --ignore=tests/backends/spinnaker

test-gpu: .venv/installed-dev
	SNNEXP_GPU=1 $(BIN)/pytest -n auto --maxprocesses 8 -k cuda tests

test-pynn: .venv/installed-dev
	$(BIN)/python -m tests.pynn_suite

# A separate environment, because with mpi4py installed PyNN initializes MPI in every process.
nest-mpi:
	$(PYTHON) -m venv $(MPI_VENV)
	$(MPI_VENV)/bin/pip install --quiet --constraint constraints.txt --editable . mpi4py pytest hypothesis
	$(MPI_VENV)/bin/pip install --constraint constraints.txt --force-reinstall --no-deps \
		--no-cache-dir --no-binary nest-simulator nest-simulator \
		$(foreach option,with-mpi=ON $(NEST_CMAKE_OPTIONS),'--config-settings=cmake.define.$(option)')

test-mpi:
	SNNEXP_TEST_MPI=1 $(MPI_VENV)/bin/python -m pytest tests/mpi

docs: .venv/installed-docs
	$(BIN)/mkdocs build

bench: .venv/installed-bench
	for name in diamond peers connectors sweep scnn neurons dynamics liquid lsnn robots scale \
			readers estimators cost survey; do \
		$(BIN)/python -m benchmarks.$$name || exit; \
	done

reproduce: .venv/installed
	$(BIN)/python -m experiments.reproduce

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev]'
	touch $@

.venv/installed-bench: .venv/installed-dev
	$(INSTALL) '.[bench]'
	touch $@

.venv/installed-docs: .venv/installed
	$(INSTALL) '.[docs]'
	touch $@
