# Needs Python 3.11 or later, Rust and make. Everything else is installed into .venv and target.
PYTHON ?= python3
# With `dev`, the extension has debug assertions and shares its build with the Rust tests.
export CARGO_PROFILE ?= release
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

.PHONY: demo test lint test-rust test-python test-bench bench build generate lock clean

demo: build
	$(BIN)/muster demo

test: lint test-rust test-python

lint: build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest muster._native --allowlist tests/stub_only_names.txt
	$(BIN)/lint-imports

# Leaving out muster-py, which has no tests, would change features and so build everything again.
test-rust:
	cargo test --locked --workspace

# Each worker has a control plane of its own, and spends much of its time waiting on it.
test-python: build
	$(BIN)/pytest --numprocesses 4 --dist worksteal

# Tries each benchmark at a tiny size.
test-bench: build
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m long

# With bytecode, as an installed Muster has, since its start is timed.
bench: build
	$(BIN)/python -m compileall -q python
	$(BIN)/python -m bench $(ARGS)

build: .venv/built-$(CARGO_PROFILE)

.venv/built-$(CARGO_PROFILE): .venv/installed pyproject.toml Cargo.toml Cargo.lock $(shell find rust -type f)
	rm -f .venv/built-*
	$(BIN)/maturin develop --profile $(CARGO_PROFILE) --locked --uv
	touch $@

# Without bytecode, importing the Kubernetes client takes several seconds at every start.
.venv/installed: requirements-dev.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Muster needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint $< uv
	$(BIN)/uv pip install --quiet --compile-bytecode --requirement $<
	touch $@

# Renews the chart's values schema and docs/reference. Tests fail while either is stale.
generate: build
	$(BIN)/python tests/chart/values_schema.py
	$(BIN)/python tests/docs/reference.py

lock: .venv/installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements-dev.txt

clean:
	rm -rf .venv target python/muster/_native*.so
