PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks check-notebooks docs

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

notebooks: $(VENV)/.installed-notebooks
	$(BIN)/jupyter lab notebooks

check-notebooks: $(VENV)/.installed-notebooks
	$(BIN)/python -m notebooks.run

# The variable hides the theme's notice of its own end of life, which is not about this site.
docs: $(VENV)/.installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	$(BIN)/pytest docs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
