# Each target makes the environment that it needs. See docs/development.md.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-warn-conflicts
BUILD := PATH="$(abspath $(BIN)):$$PATH" $(PIP) --no-build-isolation --no-deps --upgrade
XSIMD := 'pythran>=0.19,<0.20'
NATIVE := $(shell find cpp cuda tests/emulation -type f ! -name CMakeLists.txt)
SOURCES := pyproject.toml $(NATIVE) $(shell find python -name '*.py' -o -name '*.pyi') \
	CMakeLists.txt cuda/CMakeLists.txt tests/emulation/CMakeLists.txt
TOOLS := .venv/build.group .venv/run.group .venv/xsimd
TOOLED := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python
CONDA := micromamba create --quiet --yes --channel conda-forge --prefix
# Without micromamba the wheel is built by the system's compiler, and needs the system's glibc.
TOOLCHAIN := $(if $(shell command -v micromamba),build/toolchain)

CLAIMED := $(shell sed -n 's/.*Python :: \(3\.[0-9]*\)".*/\1/p' pyproject.toml)
PYTHONS := $(CLAIMED:%=build/python%/bin/python)

.PHONY: demo test lint tidy spills sanitize wheel packaging pythons portability release-config \
	compare bench docs gallery gpu-wheels gpu-check clean
.PRECIOUS: .venv/%.group

demo: .venv/installed .venv/demo.group
	$(BIN)/python examples/demo.py build/demo.png

test: .venv/installed .venv/test.group
	$(BIN)/pytest -q

lint: .venv/run.group .venv/lint.group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

tidy: .venv/installed .venv/lint.group
	find cpp -name '*.cpp' | xargs -n 1 -P "$$(getconf _NPROCESSORS_ONLN)" \
		$(BIN)/clang-tidy --quiet -p build/release

spills: wheel
	$(PYTHON) .ci/check_spills.py build/wheel/log

sanitize: $(TOOLS) .venv/test.group
	$(call run_sanitized,address$(comma)undefined,asan,kernels or threads or gpu)
	$(call run_sanitized,thread,tsan,threads or gpu)

wheel: .venv/build.group .venv/wheel.group $(TOOLCHAIN)
	$(TOOLED) .ci/build_wheel.py $(BIN)/python

packaging: wheel
	$(BIN)/python .ci/check_packaging.py

pythons: .venv/build.group .venv/wheel.group build/toolchain $(PYTHONS)
	$(TOOLED) .ci/build_wheel.py $(PYTHONS)
	$(BIN)/python .ci/check_pythons.py $(CLAIMED)

portability: $(TOOLS)
	$(BIN)/python .ci/check_portability.py

release-config: .venv/release.group build/actionlint
	build/actionlint/bin/actionlint
	$(BIN)/cibuildwheel --print-build-identifiers --platform linux --archs x86_64,aarch64
	$(BIN)/cibuildwheel --print-build-identifiers --platform macos --archs x86_64,arm64
	$(BIN)/cibuildwheel --print-build-identifiers --platform windows --archs AMD64

compare: .venv/installed .venv/peers.group
	$(BIN)/python benchmarks/compare.py $(SUITES)

bench: .venv/installed .venv/bench.group
	$(BIN)/asv machine --yes
	$(BIN)/asv run --environment existing:same --set-commit-hash "$$(git rev-parse HEAD)" \
		--show-stderr $(ASV)
	$(BIN)/asv publish
	@echo "The dashboard is in .asv/html. To see it: $(BIN)/asv preview"

docs: .venv/docs.group
	$(BIN)/mkdocs build --quiet --strict

gallery: .venv/installed .venv/gallery.group
	$(BIN)/python examples/gallery.py $(EXAMPLES)
	$(BIN)/python benchmarks/chart.py

# Run where there is a network, and take build/wheels along. All of them are pure Python.
gpu-wheels: | $(BIN)/python
	$(BIN)/pip download --quiet --no-deps --dest build/wheels --only-binary :all: \
		--platform any --python-version 3.12 --group gpu-check $(XSIMD)

gpu-check:
	PYTHON=$(PYTHON) bash .ci/gpu-check

clean:
	rm -rf .venv .asv build dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip

.venv/%.group: pyproject.toml | $(BIN)/python
	$(PIP) --group $*
	touch $@

# Only pythran's headers are used, and its pin on setuptools would clash with torch's.
.venv/xsimd: | $(BIN)/python
	$(PIP) --no-deps $(XSIMD)
	touch $@

# A compiler that links against glibc 2.17, the oldest that current manylinux tags name.
build/toolchain:
	$(CONDA) $(abspath $@) gxx=14 ccache sysroot_linux-$(subst x86_,,$(shell uname -m))=2.17

build/python%/bin/python:
	$(CONDA) $(abspath build/python$*) python=$*

build/actionlint:
	$(CONDA) $(abspath $@) actionlint shellcheck

.venv/installed: $(SOURCES) $(TOOLS)
	$(BUILD) -Cbuild-dir=build/release -Ccmake.define.KANTOR_WERROR=ON -Ccmake.define.KANTOR_EMULATION=ON .
	touch $@

# Python itself is not instrumented, so the sanitizer's runtime has to be loaded before it.
comma := ,
define run_sanitized
$(BUILD) -Cbuild-dir=build/$(2) -Ccmake.define.KANTOR_SANITIZE=$(1) -Ccmake.define.KANTOR_CUDA=OFF \
	-Ccmake.define.KANTOR_EMULATION=ON -Cinstall.strip=false --target build/$(2)-site .
PYTHONPATH=build/$(2)-site KANTOR_BUILD=build/$(2) KANTOR_EXAMPLES=40 OPENBLAS_NUM_THREADS=1 \
	ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1 setarch -R env \
	LD_PRELOAD="$$($(CXX) -print-file-name=lib$(2).so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest -q --capture=sys --ignore-glob='*frameworks*' -m '$(3)'
endef
