PYTHON ?= python3
EXAMPLES ?= 5000
BIN := .venv/bin

.PHONY: run test lint test-live test-install fuzz bench snapshots

run: .venv/installed
	@$(BIN)/agent-inbox $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto $(ARGS)

test-live: .venv/installed-dev
	$(BIN)/python -m tests.lab.install
	$(BIN)/python -m tests.lab.sandbox -m pytest -q -m live -p no:cacheprovider $(ARGS)

test-install: .venv/installed-dev
	$(BIN)/python -m pip install -q build pipx uv
	$(BIN)/pytest -q -m install $(ARGS)

fuzz: .venv/installed-dev
	ulimit -v 2000000 && AGENT_INBOX_EXAMPLES=$(EXAMPLES) timeout 1h $(BIN)/pytest -q tests/test_properties.py $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

snapshots: .venv/installed-dev
	$(BIN)/pytest -q tests/tui/test_snapshots.py --snapshot-update

bench: .venv/installed-dev
	$(BIN)/python -m bench $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/installed
