PYTHON ?= python3
UV ?= uv
BIN := .venv/bin
RUST := $(shell find native -name target -prune -o -type f -print)
# Tests start hundreds of processes, and without cached bytecode each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow soak lint docs lock clean
.PHONY: test-cheaters test-checks test-faults test-networks test-input test-audit test-arithmetic
.PHONY: test-precision test-tables test-statistics test-packaging test-floors test-compose
.PHONY: bench-timing bench-record bench-page

install: .venv/.installed

demo: install
	$(BIN)/triplemint demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m "soak and not exhaustive"

soak: test-slow
	$(BIN)/pytest -m exhaustive --capture=no tests/faults/test_soak.py

# docs/development/testing.md describes the targets from here to test-compose.
test-cheaters: install
	$(BIN)/pytest -m exhaustive --capture=no tests/cheating/test_every_message.py

test-checks: install
	$(BIN)/pytest -m "soak or exhaustive" tests/cheating/test_checks.py

test-faults: install
	$(BIN)/pytest -m exhaustive --capture=no tests/faults --ignore tests/faults/test_soak.py tests/system/test_proposals.py

test-networks: install
	$(BIN)/pytest -m "soak or exhaustive" tests/networks

test-input: install
	$(BIN)/pytest -m exhaustive --capture=no tests/fuzz tests/online/engine/test_memory.py

test-audit: install
	$(BIN)/pytest -m exhaustive --capture=no tests/online/audit

test-arithmetic: install
	$(BIN)/pytest -m exhaustive tests/common tests/offline/orlandi/lattice

test-precision: install
	$(BIN)/pytest -m exhaustive --capture=no tests/online/compiler/test_expressions.py tests/online/compiler/test_functions.py

test-tables: install
	$(BIN)/pytest -m exhaustive tests/online/tables

test-statistics: install
	$(BIN)/pytest -m exhaustive tests/online/stats tests/examples

test-packaging: install
	$(BIN)/pytest -m packaging

# The test tools and triplemint itself come from .venv, which is searched after the oldest allowed libraries.
FLOOR_TESTS ?= tests/access/test_doors.py tests/common/net/test_mesh.py tests/common/runtime/test_environment.py \
	tests/networks/test_sockets.py tests/online/live/test_websocket.py tests/fuzz/test_rate_limits.py tests/files \
	tests/system/test_rest.py tests/system/test_workers.py tests/monitoring/test_metrics.py
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
test-floors: install
	rm -rf build/floors
	$(UV) venv --quiet --python $(BIN)/python build/floors
	$(UV) pip install --quiet --python build/floors/bin/python --resolution lowest-direct --all-extras -r pyproject.toml
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$(build/floors/bin/python $(SITE))/locked.pth"
	build/floors/bin/python -m pytest -p no:schemathesis $(FLOOR_TESTS)

test-compose: install
	$(BIN)/pytest -m compose --verbose tests/containers

build/mpyc/.installed:
	$(PYTHON) -m venv build/mpyc
	build/mpyc/bin/pip install --quiet mpyc gmpy2 numpy uvloop
	touch $@

# Measure the figures of docs/reference/performance.md again: all, or those that FIGURES names. Needs a quiet machine.
bench-record: install build/mpyc/.installed
	$(BIN)/python -m benchmarks.page --record --mpyc-python build/mpyc/bin/python $(FIGURES)

bench-page: install
	$(BIN)/python -m benchmarks.page

# See docs/design/constant-time.md. The second needs Valgrind.
bench-timing: install
	$(BIN)/python -m benchmarks.timing
	$(BIN)/python -m benchmarks.timing_branches

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m tools.generate_docs --check
	$(BIN)/mkdocs build
	cargo fmt --manifest-path native/Cargo.toml --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --manifest-path native/Cargo.toml --locked --all-targets -- -D warnings

# Rewrites the generated pages, and builds the site in build/site.
docs: install
	$(BIN)/python -m tools.generate_docs
	$(BIN)/mkdocs build

# Needs uv.
lock:
	$(UV) pip compile pyproject.toml --group build --group docs --group test --group lint --universal --python-version 3.11 \
		--generate-hashes --no-header --quiet --output-file requirements.lock

clean:
	rm -rf .venv build dist native/target *.egg-info common/*.so offline/*.so

.venv/.locked: requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "triplemint needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements.lock
	touch $@

.venv/.installed: .venv/.locked pyproject.toml $(RUST)
	@command -v cargo >/dev/null || { echo "triplemint needs Rust 1.89 or later: see https://rustup.rs" >&2; exit 1; }
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
