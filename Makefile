PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JS_BIN := $(CURDIR)/tests/js/node_modules/.bin
STUDIO := src/legato/server/studio
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadgroup

.PHONY: demo test test-all bytecode lint docs bench

demo: $(VENV)/.local
	$(BIN)/python examples/demo.py

test: bytecode
	$(PYTEST) -m "not slow" $(ARGS)

test-all: bytecode
	$(PYTEST) $(ARGS)

# Many tests start a process. Where Python may not write bytecode, each of them would compile the source again.
bytecode: $(VENV)/.dev
	$(BIN)/python -m compileall -q src

lint: $(VENV)/.dev tests/js/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd $(STUDIO) && $(JS_BIN)/biome check --error-on-warnings .
	$(JS_BIN)/tsc -p $(STUDIO)

docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/build_site.py

bench: $(VENV)/.dev
	$(BIN)/python -m pip install -q uv matplotlib trustme
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python bench/run.py --setup --chart docs/benchmark.svg $(ARGS)

tests/js/node_modules: tests/js/package.json
	cd tests/js && npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.local $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$*]"
	touch $@
