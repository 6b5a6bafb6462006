PYTHON ?= python3
BIN := .venv/bin
# Without a uv on the PATH, one is installed into .uv with whichever Python the machine has.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/fewhours demo --overwrite

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# uv finds or downloads the interpreter that .python-version names.
.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --frozen
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv
