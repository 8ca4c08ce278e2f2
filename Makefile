# Python 3.14 if there is one, since onnxruntime has no build for 3.15, and otherwise the machine's python3. That is
# asked for outside the checkout, where pyenv does not see .python-version.
WHICH := -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python3.14 $(WHICH) 2>/dev/null || (cd / && python3 $(WHICH)))
SUPPORTED := -c 'import sys; sys.exit(sys.version_info < (3, 14))'
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --quiet

.PHONY: demo test lint venv

demo: .venv/.installed
	$(BIN)/afrilm demo

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -n 2
	$(BIN)/lint-imports --no-cache

# An environment of an older Python is replaced.
venv:
	@if ! { test -x $(BIN)/pip && $(BIN)/python $(SUPPORTED); }; then \
	    "$(PYTHON)" $(SUPPORTED) || { echo "afrilm needs Python 3.14 or newer: make PYTHON=/path/to/python" >&2; exit 1; }; \
	    "$(PYTHON)" -m venv --clear .venv; \
	fi

.venv/.installed: pyproject.toml constraints.txt
	@$(MAKE) --no-print-directory venv
	@echo "Installing into .venv: about 6 GB, and a few minutes"
	$(INSTALL) --constraint constraints.txt --editable '.[dev,onnx]'
	@touch $@
