# Two environments, since `tokenizers` is 1.x alone and 0.23 beside transformers.
PYTHON ?= python3
DATA ?= build/data
FULL := .venv/bin
CORE := .venv-core/bin
SMOLLM2 := HuggingFaceTB/SmolLM2-135M-Instruct

# Compiling only the modules that are used, when they are, saves minutes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-core test-quick test-oldest lint bench programs

demo: .venv/.ready
	$(FULL)/tokenloom build examples/weaving.jsonl --tokenizer $(SMOLLM2) --out build/demo.store
	$(FULL)/tokenloom show build/demo.store
	$(FULL)/python examples/quickstart.py build/demo.store

test:
	$(MAKE) -j3 test-core .venv/.ready programs
	$(FULL)/pytest -q -n auto --maxprocesses 4 -m "not once"

test-core: .venv-core/.ready
	$(CORE)/pytest -q -n auto --maxprocesses 4 --no-header -r fE

test-quick: .venv/.ready
	$(FULL)/pytest -q -n auto --maxprocesses 4 -m "not slow" -r fE

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install -q uv
	.venv-oldest/bin/uv pip install -q --python .venv-oldest --resolution lowest-direct \
		-e '.[test,datasets,audio,chem,mistral]'
	.venv-oldest/bin/pytest -q -n auto --maxprocesses 4 -r fE

lint: .venv/.ready
	$(FULL)/ruff check
	$(FULL)/ruff format --check
	$(FULL)/mypy
	$(FULL)/lint-imports --no-cache

bench: .venv/.ready .venv-bench/.ready programs
	$(FULL)/python -m compileall -q src
	$(FULL)/python -m bench --data $(DATA) --core .venv-bench/bin/tokenloom $(SUITES)

programs:
	sh tests/install-programs

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(FULL)/pip install -q --no-compile torch==2.13.0
	$(FULL)/pip install -q --no-compile -e '.[dev]'
	touch $@

.venv-core/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-core
	$(CORE)/pip install -q --no-compile -e '.[test]' 'tokenizers>=1'
	touch $@

# The core, with what Mistral's own tokenizers need.
.venv-bench/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -e '.[mistral]' 'tokenizers>=1'
	touch $@
