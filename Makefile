PYTHON ?= python3
UV ?= uv
BIN := .venv/bin
RUST := $(shell find native -name target -prune -o -type f -print)
PACKAGES := api common offline online workers
# Tests start hundreds of processes, and without cached bytecode each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow soak lint lock clean
.PHONY: test-cheaters test-checks test-faults test-networks test-input test-audit test-arithmetic
.PHONY: test-packaging test-floors test-compose
.PHONY: bench-protocols bench-sessions bench-timing bench-record bench-page

install: .venv/.installed

demo: install
	$(BIN)/triplemint demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m "soak and not exhaustive"

soak: test-slow
	$(BIN)/pytest -m exhaustive --capture=no tests/faults/test_soak.py

# The full runs that docs/checks.md describes.
test-cheaters: install
	$(BIN)/pytest -m exhaustive --capture=no tests/cheating/test_every_message.py

test-checks: install
	$(BIN)/pytest -m exhaustive tests/cheating/test_checks.py

# The sweeps that docs/faults.md describes.
test-faults: install
	$(BIN)/pytest -m exhaustive --capture=no tests/faults --ignore tests/faults/test_soak.py

# The full runs that docs/networks.md describes. Those in namespaces need root.
test-networks: install
	$(BIN)/pytest -m "soak or exhaustive" tests/networks

# The full runs that docs/limits.md describes.
test-input: install
	$(BIN)/pytest -m exhaustive --capture=no tests/fuzz

# The full run that docs/audit.md describes.
test-audit: install
	$(BIN)/pytest -m exhaustive --capture=no tests/audit

# The field and the group against other implementations, on millions of values.
test-arithmetic: install
	$(BIN)/pytest -m exhaustive tests/common

test-packaging: install
	$(BIN)/pytest -m packaging

# The tests that depend most on libraries, with the oldest versions that pyproject.toml allows. Needs uv. The test
# tools and triplemint itself come from .venv, which is searched last.
FLOOR_TESTS ?= tests/access/test_doors.py tests/common/test_mesh.py tests/common/test_surroundings.py \
	tests/networks/test_sockets.py tests/live/test_websocket.py tests/fuzz/test_rationing.py tests/files \
	tests/system/test_rest.py tests/system/test_workers.py tests/watch/test_metrics.py
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
test-floors: install
	rm -rf build/floors
	$(UV) venv --quiet --python $(BIN)/python build/floors
	$(UV) pip install --quiet --python build/floors/bin/python --resolution lowest-direct --all-extras -r pyproject.toml
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$(build/floors/bin/python $(SITE))/locked.pth"
	build/floors/bin/python -m pytest -p no:schemathesis $(FLOOR_TESTS)

# Needs root, Docker with Compose, and debootstrap. See docs/containers.md.
test-compose: install
	$(BIN)/pytest -m compose --verbose tests/containers

build/mpyc/.installed:
	$(PYTHON) -m venv build/mpyc
	build/mpyc/bin/pip install --quiet mpyc gmpy2 numpy uvloop
	touch $@

build/plots/.installed:
	$(PYTHON) -m venv build/plots
	build/plots/bin/pip install --quiet matplotlib
	touch $@

# The figures of docs/performance.md: all of them, or those that FIGURES names. It wants a quiet machine.
bench-record: install build/mpyc/.installed
	$(BIN)/python -m benchmarks.record --mpyc-python build/mpyc/bin/python $(FIGURES)

bench-page: install build/plots/.installed
	$(BIN)/python -m benchmarks.page
	build/plots/bin/python -m benchmarks.plots

bench-protocols: install build/mpyc/.installed
	$(BIN)/python benchmarks/protocols.py build/mpyc/bin/python

bench-sessions: install
	$(BIN)/python benchmarks/sessions.py

# See docs/timing.md. The second needs Valgrind.
bench-timing: install
	$(BIN)/python -m benchmarks.timing
	$(BIN)/python -m benchmarks.timing_branches

lint: install build/tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p triplemint
	cd build/tree && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	cargo fmt --manifest-path native/Cargo.toml --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --manifest-path native/Cargo.toml --locked --all-targets -- -D warnings

# Needs uv.
lock:
	$(UV) pip compile pyproject.toml --group build --group test --group lint --universal --python-version 3.11 \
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

# mypy and import-linter need the installed shape, so they get a tree of links to the sources. An empty module
# beside each stub stands for the Rust extension.
.PHONY: build/tree
build/tree:
	@rm -rf $@/triplemint
	@for file in $$(find triplemint $(PACKAGES) -name '*.py' -o -name '*.pyi'); do \
		link=$@/triplemint/$${file#triplemint/}; mkdir -p $$(dirname $$link); ln -s "$(CURDIR)/$$file" $$link; \
		case $$file in *.pyi) touch $${link%i};; esac; \
	done
