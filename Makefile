PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint bench

demo: $(READY)
	mkdir -p build
	$(BIN)/densitas fit examples/clinic.csv -o build/clinic.densitas --report build/clinic.html
	$(BIN)/densitas query build/clinic.densitas "blood_pressure > 140" --given "chest_pain = strong"
	$(BIN)/densitas sample build/clinic.densitas -n 5

test: $(READY)
	$(BIN)/pytest -q --numprocesses 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/pip install --quiet --group peers
	$(BIN)/python -m benchmarks

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
