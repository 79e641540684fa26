PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# pip would compile on one core, and also the packages' own tests and hundreds of models that are never imported.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/(tests?|transformers/models)/' .venv/lib || true
# Left to find plugins itself, pytest would compile every package that has one again, in each process.
PLUGINS := --disable-plugin-autoload -p xdist -p hypothesispytest
# Files keep their order, so that the browser tests come together and share a browser.
PYTEST := $(BIN)/pytest $(PLUGINS) --dist loadfile --no-loadscope-reorder
# Two for each of CI's cores, because many tests wait for a retry, a timeout or another process.
WORKERS ?= 4

.PHONY: demo test test-slow test-firefox lint reference

demo: .venv/demo.stamp
	$(BIN)/evaldsl run specs/quickstart/quickstart.eval

test: .venv/dev.stamp
	$(BIN)/python -m compileall -q evaldsl backends
	$(BIN)/python -m tests.support.browser chromium
	$(PYTEST) --numprocesses $(WORKERS) -m "not firefox and not slow"

test-slow: .venv/dev.stamp
	$(PYTEST) --numprocesses 3 -m slow

test-firefox: .venv/dev.stamp
	$(BIN)/python -m tests.support.browser firefox
	$(PYTEST) --numprocesses 2 -m firefox tests/browser

lint: .venv/dev.stamp node_modules/install.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m evaldsl.reports.html.declarations > evaldsl/reports/html/assets/data.d.ts
	node_modules/.bin/tsc
	$(BIN)/evaldsl fmt --check specs evaldsl

reference: .venv/dev.stamp
	$(BIN)/python -m evaldsl.compiler.reference > docs/reference/fields-and-functions.md
	$(BIN)/python -m evaldsl.cli.reference docs/reference/cli.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("evaldsl needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	$(COMPILE)
	touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(COMPILE)
	touch $@ .venv/demo.stamp

node_modules/install.stamp: package.json package-lock.json
	@command -v npm >/dev/null || { echo "make lint needs Node.js 20 or newer, to check the page's scripts" >&2; exit 1; }
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@
