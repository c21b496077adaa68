PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest
# Files start in the order that tests/conftest.py gives them.
PARALLEL := $(PYTEST) --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-fast test-full runtimes record-drift manual bench lint setup lock

demo: setup
	$(BIN)/dsv4ops demo $(DEMO_FLAGS)

# Building the runtimes leaves a core idle for minutes, in which the tests that need none can run.
test: setup
	$(MAKE) --no-print-directory --jobs 2 runtimes test-fast
	$(PYTEST) --durations 5 -m "real and not full"
	$(PARALLEL) --durations 20 -m "(lab or runtime) and not (real or full)"

runtimes: .venv/.installed
	$(BIN)/python -m tests.runtimes

# Needs neither root, nor a lab, nor SGLang.
test-fast: lint
	$(PARALLEL) -m "not (lab or runtime or full)"

test-full: setup lint
	$(PYTEST) -m real
	$(PARALLEL) -m "not real"

# Writes tests/drift/recorded.yaml anew, from lab hosts.
record-drift: setup
	$(BIN)/python -m tests.drift.record

manual: .venv/.installed
	$(BIN)/python -m tests.manual.reference > docs/commands.md

# Every group, or those in GROUPS. Leave the machine idle meanwhile.
bench: setup
	$(BIN)/python -m benchmarks $(GROUPS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" LC_ALL=C.UTF-8 ansible-lint --offline playbooks </dev/null

setup:
	@sh scripts/system-packages.sh
	@$(MAKE) --no-print-directory .venv/.installed

.venv/.installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Pins what .venv holds now.
lock:
	$(BIN)/pip freeze --exclude-editable | grep -E '^[A-Za-z0-9_.-]+==' > requirements.lock
