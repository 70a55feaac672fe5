# Every target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test test-postgres lint

demo: .venv/.product
	$(BIN)/effortgate demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist worksteal

# The tests that use the store, again on the server that EFFORTGATE_TEST_DATABASE_URL names.
test-postgres: .venv/.dev
	test -n "$$EFFORTGATE_TEST_DATABASE_URL"
	$(BIN)/pytest -q -n auto --dist worksteal tests/store tests/metering tests/access tests/taste \
		tests/server/test_continuity.py tests/server/test_stop_gate.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e '.[$*]'
	touch $@
