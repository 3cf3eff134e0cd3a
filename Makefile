PYTHON ?= python3
VENV ?= .venv
TORCH = torch==2.13.0
BIN = $(VENV)/bin
LOWEST ?= .venv-lowest
EXTRAS = audio gguf h5 hf keras lightgbm litert onnx openai openvino papers ray tree xgboost xlsx

# Container images often set it, and every process of the tests would then compile dxkit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint bench lowest

demo: $(VENV)/.installed
	$(BIN)/dxkit demo

quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal -m 'not slow'

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet --no-deps adv-lib==0.2.8
	$(BIN)/python -m tests.bench.lenets
	$(BIN)/python -m tests.bench.criteria
	$(BIN)/python -m tests.bench.domains
	$(BIN)/python -m tests.bench.twins
	$(BIN)/python -m tests.bench.quantised
	$(BIN)/python -m tests.bench.default_search
	$(BIN)/python -m tests.bench.searches
	$(BIN)/python -m tests.bench.joint
	$(BIN)/python -m tests.bench.text
	$(BIN)/python -m tests.bench.tasks
	$(BIN)/python -m tests.bench.language
	$(BIN)/python -m tests.bench.detection
	$(BIN)/python -m tests.bench.compare
	$(BIN)/python -m tests.bench.segments
	$(BIN)/python -m tests.bench.onnx_files
	$(BIN)/python -m tests.bench.blame
	$(BIN)/python -m tests.bench.repair
	$(BIN)/python -m tests.bench.ranking
	$(BIN)/python -m tests.bench.scan
	$(BIN)/python -m tests.bench.grades
	$(BIN)/python -m tests.bench.large_models
	$(BIN)/python -m tests.bench.mutants
	$(BIN)/python -m tests.bench.waits
	$(BIN)/python -m tests.bench.speed
	$(BIN)/python -m tests.bench.scale

# Does dxkit work on the oldest versions that pyproject.toml allows, for the extras too? The oldest
# torch is a download of some gigabytes. The two tests left out need files that only newer
# converters make well.
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -m pytest --numprocesses auto --dist worksteal -m 'not slow' \
	    -k 'not encoder-float16 and not (sound_copy and LiteRT and int8)'

# The second install adds the tools of the tests, and leaves the versions of the first.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST)/bin/python --resolution lowest-direct \
	    --requirements pyproject.toml $(addprefix --extra ,$(EXTRAS))
	$(LOWEST)/bin/uv pip install --python $(LOWEST)/bin/python --editable '.[dev]' 'xgboost-cpu==3.1.*'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@ $(VENV)/.installed
