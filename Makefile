# Each target makes the environment that it needs. See docs/development.md.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
BUILD := $(PIP) --no-build-isolation --no-deps
NATIVE := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
SOURCES := pyproject.toml CMakeLists.txt $(NATIVE) $(shell find python -name '*.py*' ! -name '*.pyc')

.PHONY: demo test lint tidy sanitize packaging compare bench docs clean
.PRECIOUS: .venv/%.group

demo: .venv/installed .venv/demo.group
	$(BIN)/python examples/demo.py build/demo.png

test: .venv/installed .venv/test.group
	$(BIN)/pytest -q

lint: .venv/run.group .venv/lint.group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

tidy: .venv/installed .venv/lint.group
	find cpp -name '*.cpp' | xargs -n 1 -P "$$(getconf _NPROCESSORS_ONLN)" $(BIN)/clang-tidy --quiet -p build/release

sanitize: .venv/xsimd .venv/build.group .venv/run.group .venv/test.group
	$(call run_sanitized,address$(comma)undefined,asan,kernels or threads)
	$(call run_sanitized,thread,tsan,threads)

packaging: .venv/build.group
	$(BIN)/python .ci/check_packaging.py

compare: .venv/installed .venv/bench.group
	$(BIN)/python benchmarks/compare.py $(SUITES)

bench: .venv/installed .venv/bench.group
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=$(abspath $(BIN)/python) $(ASV)

docs: .venv/docs.group
	$(BIN)/mkdocs build --strict

clean:
	rm -rf .venv .asv build dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip

.venv/%.group: pyproject.toml | $(BIN)/python
	$(PIP) --group $*
	touch $@

.venv/installed: $(SOURCES) .venv/build.group .venv/run.group .venv/xsimd
	PATH="$(abspath $(BIN)):$$PATH" $(BUILD) -Cbuild-dir=build/release -Ccmake.define.KANTOR_WERROR=ON .
	touch $@

# Only pythran's headers are used, and its pin on setuptools would clash with torch's.
.venv/xsimd: | $(BIN)/python
	$(PIP) --no-deps 'pythran>=0.19,<0.20'
	touch $@

# Python itself is not instrumented, so the sanitizer's runtime has to be loaded before it.
comma := ,
define run_sanitized
PATH="$(abspath $(BIN)):$$PATH" $(BUILD) -Cbuild-dir=build/$(2) -Ccmake.build-type=RelWithDebInfo \
	-Ccmake.define.KANTOR_SANITIZE=$(1) --upgrade --target build/$(2)-site .
PYTHONPATH=build/$(2)-site ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 \
	OPENBLAS_NUM_THREADS=1 KANTOR_EXAMPLES=40 setarch -R env \
	LD_PRELOAD="$$($(CXX) -print-file-name=lib$(2).so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest -q --capture=sys --ignore-glob='*frameworks*' -m '$(3)'
endef
