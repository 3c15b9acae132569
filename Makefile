# By default, any installed interpreter of the version in .python-version.
PYTHON =
VENV ?= .venv
VERSION := $(shell cat .python-version)
BIN := $(VENV)/bin
KERNELS := $(shell find cython_ext -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test docs lint sanitize dist-check clean

demo: $(VENV)/built
	$(BIN)/python examples/demo.py

test: $(VENV)/built
	$(BIN)/python -m pytest -q --numprocesses=auto --dist=loadfile

docs: $(VENV)/linters
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/manual

lint: $(VENV)/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter-out %.h,$(KERNELS))
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Builds the kernels with GCC's AddressSanitizer and UBSan, for each level that this processor runs, and tests that copy.
sanitize: $(VENV)/linters
	$(BIN)/python -m pip install --quiet --group sanitize
	PYTHON=$(BIN)/python sh .ci/sanitize

# Builds the sdist, the wheel from that, and runs the wheel away from the checkout.
dist-check: $(VENV)/linters
	rm -rf dist
	$(BIN)/python -m build --outdir dist . > dist.log 2>&1 || { cat dist.log; exit 1; }
	rm dist.log
	PYTHON=$(abspath $(BIN))/python sh .ci/check-wheel dist/*.whl

clean:
	rm -rf $(VENV) build dist *.egg-info
	find cython_ext -name '*.so' -delete

# An environment of another Python version is replaced.
$(VENV)/python-$(VERSION):
	@python=$$(sh .ci/find-python $(PYTHON)) && { sh .ci/find-python $(BIN)/python > /dev/null 2>&1 || "$$python" -m venv --clear $(VENV); }
	touch $@

$(VENV)/built: pyproject.toml setup.py $(KERNELS) $(VENV)/python-$(VERSION)
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/linters: pyproject.toml | $(VENV)/built
	$(BIN)/python -m pip install --quiet --group lint --group docs
	touch $@
