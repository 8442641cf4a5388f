# Two environments, since `tokenizers` is 1.x alone and 0.23 beside transformers.
PYTHON ?= python3
DATA ?= build/data
FULL := .venv/bin
CORE := .venv-core/bin
OLDEST := .venv-oldest/bin/uv pip install -q --python .venv-oldest --resolution lowest-direct
DEMO := .venv-demo/bin
SMOLLM2 := HuggingFaceTB/SmolLM2-135M-Instruct

# Compiling only the modules that are used, when they are, saves minutes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-train test test-core test-quick test-oldest lint docs bench programs

demo: .venv-demo/.ready
	$(DEMO)/tokenloom build examples/weaving.jsonl --tokenizer $(SMOLLM2) --out build/demo.store
	$(DEMO)/tokenloom batch build/demo.store --seq-len 128 --step 0

demo-train: demo
	$(DEMO)/pip install -q --no-compile torch==2.13.0
	$(DEMO)/pip install -q --no-compile -e '.[torch]'
	$(DEMO)/python examples/quickstart.py build/demo.store

test:
	$(MAKE) -j3 test-core .venv/.ready programs
	$(FULL)/pytest -q -n auto --maxprocesses 4 -m "not once"

test-core: .venv-core/.ready
	$(CORE)/pytest -q -n auto --maxprocesses 4 --no-header -r fE

test-quick: .venv/.ready
	$(FULL)/pytest -q -n auto --maxprocesses 4 -m "not slow" -r fE

# The core's bounds are below what transformers admits, so they are tried first, without it.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install -q uv
	$(OLDEST) -e '.[test,datasets,audio,chem,mistral]'
	.venv-oldest/bin/pytest -q -n auto --maxprocesses 4 -r fE
	$(OLDEST) -e '.[test,torch]' 'peft>=0.18'
	.venv-oldest/bin/pytest -q -n auto --maxprocesses 4 -r fE tests/training tests/scoring

lint: .venv/.ready
	$(FULL)/ruff check
	$(FULL)/ruff format --check
	$(FULL)/mypy
	$(FULL)/lint-imports --no-cache

docs: .venv/.ready
	$(FULL)/mkdocs build --strict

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

.venv-demo/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/pip install -q --no-compile -e .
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
