# Each target makes the environment that it needs. PYTHON must be 3.14 or newer. The tests
# install Ray, which has no build for 3.15 yet, so they take the version in .python-version.
.venv-demo/installed: PYTHON ?= python3
.venv/installed: PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test test-real

demo: .venv-demo/installed
	@.venv-demo/bin/hmfs demo $${DATA:+"$$DATA"}

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/pyright --pythonpath .venv/bin/python
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto

test-real: .venv/installed .seaweedfs/bin/weed
	PATH="$$PATH:$(CURDIR)/.seaweedfs/bin" .venv/bin/pytest -m real

# The S3 server that the tests start.
.seaweedfs/bin/weed:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches SeaweedFS."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.seaweedfs" --channel conda-forge 'seaweedfs>=4.18'

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev,ray,yolo]'
	touch $@
