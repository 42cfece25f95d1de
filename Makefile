PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.installed-test
	$(BIN)/sttm verify
	$(BIN)/sttm demo

test: $(VENV)/.installed-test
	$(BIN)/pytest -n 2

# mypy cannot follow package-dir, so it reads a copy laid out as the wheel is.
lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/types && mkdir -p build/types
	cp -r api build/types/sttm && cp -r model samplers validation build/types/sttm
	MYPYPATH=build/types $(BIN)/mypy -p sttm

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
