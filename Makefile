PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/product
	$(BIN)/platevision demo $(ARGS)

test: .venv/test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each stamp records that one set of packages is installed.
.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/test .venv/lint: .venv/%: .venv/product
	$(INSTALL) '.[$*]'
	touch $@
