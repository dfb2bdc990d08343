PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint kafka install

demo: install
	$(BIN)/hoped demo $(ARGS)

# ARGS="-n 0" runs the tests in one process, as -s and --pdb need.
test: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A real Apache Kafka on 127.0.0.1:9092, until Ctrl-C. It needs Java 25 and Maven.
kafka: .venv/.dev
	$(BIN)/python -m tests.support.broker $(ARGS)

install: .venv/.installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "hoped needs Python 3.14 or later; name it with: make PYTHON=…")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes about a minute"
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv with the development tools, which takes about a minute"
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.installed
