PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/firstalarm demo

test: .venv/.tests
	$(BIN)/pytest -q -n 2 --dist worksteal

# mypy and the import check cannot follow an editable install's mapped folders, so they read a built copy.
lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install -q --no-deps --target build/copy .
	cd build/copy && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p firstalarm
	cd build/copy && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q torch==2.13.0 -e ".[test]"
	touch $@ .venv/.product
