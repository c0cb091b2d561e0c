# Each target creates the virtual environment and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests and benchmarks start many processes that import the same packages.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench gpu-report gpu-check

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy jaxsurv

docs: $(VENV)/.docs
	$(BIN)/zensical build --clean --strict

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

# These have an environment of their own, as CUDA takes several GB and changes JAX's default device.
gpu-report gpu-check:
	$(MAKE) VENV=$(VENV)-gpu run-$@

run-gpu-report: $(VENV)/.gpu-report
	JAX_PLATFORMS=cpu $(BIN)/python -m benchmarks.gpu.report $(ARGS)

run-gpu-check: export XLA_PYTHON_CLIENT_PREALLOCATE = false
run-gpu-check: $(VENV)/.gpu-check
	$(BIN)/python -m benchmarks.gpu.check $(ARGS)
	$(BIN)/python -m pytest -n auto --maxprocesses 8 -m on_card

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	@touch $@
