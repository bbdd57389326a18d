# The interpreter that makes .venv. ONNX Runtime has no build for Python 3.15 yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin

# uv does not read pip's settings, so pass on an index that pip has been given.
PIP_INDEX = $${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}
INSTALL = index="$${UV_DEFAULT_INDEX:-$${UV_INDEX_URL:-$(PIP_INDEX)}}"; \
	$(BIN)/uv pip install --compile-bytecode --python $(BIN)/python $${index:+--default-index "$$index"}

# Without bytecode, each of the hundreds of processes that the tests start compiles our code again.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: install demo test test-quick simulate lint bench services services-stop
.NOTPARALLEL:

install: .venv/installed-model

demo: .venv/installed-model
	@$(BIN)/triagewatch demo

# More workers than two cores, because a live test often waits. Fewer: make test WORKERS=2
WORKERS ?= 4
test: .venv/installed-model .venv/installed-dev
	$(PYTEST) --numprocesses $(WORKERS)

test-quick: .venv/installed-model .venv/installed-dev
	$(PYTEST) --numprocesses 2 -m "not (server or browser or training)"

# Seeded months of hospitals on the monitor's real logic. More of them: make simulate SEEDS=3000
SEEDS ?= 200
simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation $(SEEDS)

lint: .venv/installed-model .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# docs/benchmarks.md says what goes in DATA. One of them: make bench DATA=... BENCHMARKS=speed
BENCHMARKS ?= speed accuracy unfamiliar detection pathways harm monitor_speed cddm_paper gate recovery live delivery console everyday upkeep
bench: .venv/installed-model .venv/installed-dev .venv/installed-bench
	@test -d "$(DATA)" || { echo "Name the data folder: make bench DATA=FOLDER" >&2; exit 2; }
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name "$(DATA)" || exit; done

services: .venv/installed-dev
	@$(BIN)/python -m tests.servers start

# Installs nothing, so that it works offline.
services-stop:
	@if [ -d .services ]; then $(BIN)/python -m tests.servers stop; fi

# One stamp an extra of pyproject.toml, so that `make services` does not wait for torch.
.venv/installed-%: pyproject.toml | $(BIN)/uv
	@echo "Installing Triagewatch with its $* extra into .venv" >&2
	@$(INSTALL) --editable ".[$*]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { \
		echo "Triagewatch needs Python $(PYTHON_VERSION), and $(PYTHON) is another or missing." >&2; \
		echo "Install it and name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
		exit 1; }
	@$(PYTHON) -m venv .venv >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv >&2
