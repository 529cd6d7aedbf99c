PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-quick lint repro install

demo: $(INSTALLED)
	@"$(BIN)/diagnose" demo

# A third worker keeps two cores busy while a test waits for a schedule, a server or the disk.
test: $(INSTALLED)
	"$(BIN)/pytest" --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-quick: $(INSTALLED)
	"$(BIN)/pytest" --numprocesses 2 --dist worksteal -m "not server"

# mypy and import-linter cannot follow an editable install, so they read a real one.
lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	rm -rf build
	"$(BIN)/pip" install --quiet --no-compile --no-deps --no-build-isolation --target build/site .
	cd build/site && "$(BIN)/mypy" --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p diagnose
	cd build/site && "$(BIN)/lint-imports" --config ../../pyproject.toml --no-cache

repro: $(INSTALLED)
	DVC_NO_ANALYTICS=1 "$(BIN)/dvc" repro

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x "$(BIN)/pip" || $(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --no-compile --editable ".[dev]"
	"$(BIN)/pip" install --quiet --no-deps monailabel==0.8.5 # the tests need only its client, and not its server's libraries
	"$(BIN)/python" -W ignore -m compileall -qq -j 0 .venv/lib || true # on all cores; like pip, past files that do not compile
	touch $@
