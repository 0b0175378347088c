# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

# make demo [IMAGE=photo.jpg]
demo: .venv/installed-demo
	$(BIN)/python examples/demo.py $(if $(IMAGE),"$(IMAGE)")

# make test [ARGS="-k resize"]
test: .venv/installed-test
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench [FAMILY="plain resize"] [ARGS="--quick"]
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(if $(FAMILY),--family "$(FAMILY)") $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
