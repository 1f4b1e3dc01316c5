# Each target makes the environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3

.PHONY: demo test test-real

demo: .venv-demo/installed
	@.venv-demo/bin/hmfs demo $${DATA:+"$$DATA"}

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/pyright --pythonpath .venv/bin/python
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto

test-real: .venv/installed
	.venv/bin/pytest -m real

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev,yolo]'
	touch $@
