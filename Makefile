PYTHON ?= python3
VENV ?= .venv
TORCH = torch==2.13.0
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/dxkit demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m tests.bench.lenets
	$(BIN)/python -m tests.bench.criteria
	$(BIN)/python -m tests.bench.domains
	$(BIN)/python -m tests.bench.twins
	$(BIN)/python -m tests.bench.searches
	$(BIN)/python -m tests.bench.repair
	$(BIN)/python -m tests.bench.speed
	$(BIN)/python -m tests.bench.scale

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@ $(VENV)/.installed
