PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# Otherwise malloc hands each large array back to the kernel, which must clear new pages for the next.
KEEP_MEMORY := MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456
# tests/conftest.py puts the longest files first.
PYTEST := pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint node-opcua

demo: .venv/product
	$(BIN)/platevision demo $(ARGS)

test: .venv/test
	$(KEEP_MEMORY) $(BIN)/$(PYTEST) $(ARGS)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Times every command and interface. The soak and the accuracy benchmarks take longer, and run on their own.
.PHONY: bench
bench: .venv/test
	status=0; for name in gauge_speed outline_speed plan_view calibration sisters_speed links service dashboard demo; do \
		$(BIN)/python -m benchmarks.$$name || status=1; \
	done; exit $$status

.PHONY: dist wheel
dist:
	rm -rf dist build/wheel
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/pip install --quiet --constraint constraints.txt --target build/wheel/builder build
	PYTHONPATH=build/wheel/builder build/wheel/bin/python -m build --outdir dist . >/dev/null

# Installs the built wheel on its own, and runs the demo away from the source.
wheel: dist
	build/wheel/bin/pip install --quiet --no-compile --constraint constraints.txt dist/*.whl
	cd build/wheel && bin/platevision demo --plates 2

# The independent OPC UA client that one test uses. Without it, that test is skipped.
node-opcua:
	cd tests/links/node_opcua && npm install --no-package-lock --ignore-scripts --no-audit --no-fund

# Kills, starves and floods the real service while each of two simulated mills rolls. It needs gcc.
.PHONY: faults
faults: .venv/test
	$(BIN)/python -m tests.faults $(ARGS)

# Installs and upgrades the service in a minimal Debian, and measures plates there. It needs root, debootstrap and gcc.
.PHONY: install-check
install-check: .venv/test
	$(BIN)/python -m tests.install

# Runs the tests on the oldest release of each library that pyproject.toml allows.
.PHONY: lower-bounds
lower-bounds:
	$(PYTHON) -m venv --clear build/oldest
	build/oldest/bin/pip install --quiet uv
	build/oldest/bin/uv pip install --python build/oldest --resolution lowest-direct --requirement pyproject.toml
	build/oldest/bin/pip install --quiet --editable '.[test]'
	$(KEEP_MEMORY) build/oldest/bin/$(PYTEST) $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each stamp records that one set of packages is installed.
.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/test .venv/lint: .venv/%: .venv/product
	$(INSTALL) '.[$*]'
	touch $@
