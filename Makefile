PYTHON ?= python3
# Anything else that pip should install, such as a particular build of torch.
PIN ?=
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/ready
	$(BIN)/invkit demo

test: .venv/ready
	$(BIN)/pytest -q

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIN) --editable ".[dev]"
	touch $@
