# The front door. CMake does the building; each target installs what it lacks (tools/setup.sh).
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VECTORS ?= tests/conformance
PYTHON ?= python3
TORCH_PYTHON ?= $(PYTHON)
# TensorFlow Federated installs only on Python 3.9 to 3.11.
TFF_PYTHON ?= $(PYTHON)
PREFIX ?= /usr/local
DATA ?= $(firstword $(wildcard ../shared/data) data)
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist

C_FILES = $(shell find $(wildcard include src tests bench examples) -name '*.[ch]')
LINTERS = $(BUILD)/venv/lint/bin
TESTERS = $(BUILD)/venv/test/bin
ENGINE = $(BUILD)/venv/engine/bin
INTEROP = $(BUILD)/venv/interop/bin
TFF = $(BUILD)/venv/tff/bin
PACKERS = $(BUILD)/venv/wheel/bin
BENCHERS = $(BUILD)/venv/bench/bin
GPU_JAX = $(BUILD)/venv/gpu-jax/bin
ORACLES = $(BUILD)/venv/reproduce/bin
MAKEFLAGS += --no-print-directory

# $(call build,FOLDER,CMAKE_FLAGS,TARGETS). A folder remembers its flags.
build = cmake -S . -B $(1) --log-level=WARNING $(2) && \
        cmake --build $(1) --parallel $(JOBS) $(if $(3),--target $(3))

# Lays the Python package out in $(BUILD)/python.
stage_package = cmake --install $(BUILD) --component python --prefix $(BUILD)/python > /dev/null

# Sets $python to an interpreter that has PyTorch and its companions.
find_torch = python=$(TORCH_PYTHON); \
  $$python -c 'import torchvision, peft, onnxruntime, pytest, cffi' 2>/dev/null || \
  { $(MAKE) $(INTEROP)/installed; python=$(INTEROP)/python; }

# Some tests only wait on timers, so there is one more process than there are cores.
define run_tests
$(1)/hansa_tests --jobs $(JOBS)
$(1)/hansa_conformance "$(VECTORS)"
HANSA_BUILD=$(1) $(TESTERS)/pytest -n $$(($(JOBS) + 1)) tests/commands tests/fuzz $(2)
endef

.PHONY: all modules install package wheel demo test test-engine test-samples test-interop \
        test-installs test-aarch64 conformance sanitize fuzz races coverage lint lint-quick tidy format bench bench-gpu reproduce clean
.NOTPARALLEL:

all:
	@tools/setup.sh build
	@$(call build,$(BUILD),,hansa hansa_shared hansa_static hansa_modules)

modules:
	@tools/setup.sh modules
	@$(MAKE) all

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package:
	@tools/setup.sh build modules package
	@$(call build,$(BUILD)/package,-DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=/usr)
	tools/package.sh $(BUILD)/package dist

# MPI must be the machine's own, to match its mpirun, so the wheel does not hold a copy.
wheel: $(PACKERS)/installed
	@tools/setup.sh build modules
	rm -rf $(BUILD)/wheel
	$(PACKERS)/pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheel .
	PATH="$(abspath $(PACKERS)):$$PATH" auditwheel repair --exclude 'libmpi.so*' \
	  --wheel-dir $(BUILD)/wheel/repaired $(BUILD)/wheel/*.whl
	mkdir -p dist
	if command -v dpkg-query > /dev/null; then \
	  $(PACKERS)/python tools/add_notices.py $(BUILD)/wheel/repaired/*.whl dist; \
	else cp $(BUILD)/wheel/repaired/*.whl dist; fi

demo: all
	-@test -d "$(FASHION_MNIST)" || tools/setup.sh demo
	@if test -d "$(FASHION_MNIST)"; then data="$(FASHION_MNIST)"; else data=synthetic; \
	  echo "Fashion-MNIST is not installed, so the demo trains on synthetic data." >&2; fi; \
	set -x; $(BUILD)/hansa train "$$data" --partition dirichlet:100,0.5 --model mlp:200,200 \
	  --clients-per-round 10 --rounds 100

test: $(TESTERS)/installed
	@tools/setup.sh build modules test
	@$(call build,$(BUILD),-DHANSA_TESTS=ON)
	@$(stage_package)
	$(call run_tests,$(BUILD),tests/python)

# The PyTorch engine's tests. With HANSA_TEST_CUDA=1, they use TORCH_PYTHON's GPU too.
test-engine:
	@tools/setup.sh build modules test
	@$(call build,$(BUILD),-DHANSA_TESTS=ON,hansa hansa_shared hansa_modules hansa_random_programs)
	@$(stage_package)
	@python=$(TORCH_PYTHON); $$python -c 'import torch, cffi, numpy, xdist' 2>/dev/null || \
	{ $(MAKE) $(ENGINE)/installed; python=$(ENGINE)/python; }; \
	HANSA_BUILD=$(BUILD) OMP_NUM_THREADS=1 $$python -m pytest -n $(JOBS) tests/engine

test-samples: all $(TESTERS)/installed
	tools/fetch_samples.sh $(TESTERS)/pip $(BUILD)/samples
	HANSA_BUILD=$(BUILD) $(TESTERS)/pytest -n $(JOBS) tests/commands/test_sample_files.py

test-interop: all $(TFF)/installed
	@$(stage_package)
	@$(find_torch); \
	HANSA_BUILD=$(BUILD) $$python -m pytest tests/interop
	@tools/setup.sh isolate
	HANSA_BUILD=$(BUILD) tools/isolate.sh $(TFF)/pytest -W ignore --show-capture=no tests/tff

# The install from a git URL is of the last commit.
test-installs: wheel package
	@$(find_torch); \
	$$python -m pytest tests/installs

test-aarch64:
	@tools/setup.sh build aarch64
	tools/test_aarch64.sh $(BUILD)/aarch64

conformance:
	@tools/setup.sh build test
	@$(call build,$(BUILD),-DHANSA_TESTS=ON,hansa_conformance)
	@$(BUILD)/hansa_conformance "$(VECTORS)"

# Failed allocations are tested only here, where a bad clean-up shows. Tests that are marked `long`
# are left to `test` unless LONG is set, so each command needs a test at sites without that mark.
# Up to GCC 13, the leak check misreads a loaded module's thread-local block whenever that falls 16
# bytes into a page, and crashes. It still scans such blocks without this hook, as the loader's.
sanitize: export ASAN_OPTIONS += intercept_tls_get_addr=0
sanitize: SANITIZERS = address,undefined
sanitize: $(TESTERS)/installed
	@tools/setup.sh build modules test
	@$(call build,$(BUILD)/sanitize,-DHANSA_TESTS=ON -DHANSA_SANITIZE=$(SANITIZERS))
	$(call run_tests,$(BUILD)/sanitize,tests/faults $(if $(LONG),,-m 'not long'))

# Python cannot load an instrumented library, and gRPC and MPI are not instrumented.
races: $(TESTERS)/installed
	@tools/setup.sh build test
	@$(call build,$(BUILD)/sanitize-threads,-DHANSA_TESTS=ON -DHANSA_SANITIZE=thread)
	setarch -R $(BUILD)/sanitize-threads/hansa_forking_tests
	HANSA_BUILD=$(BUILD)/sanitize-threads setarch -R $(TESTERS)/pytest -n $(JOBS) \
	  $(addprefix tests/commands/test_,training.py algorithms.py analytics.py programs.py \
	  long_tables.py large_clients.py)

coverage: $(TESTERS)/installed
	@tools/setup.sh coverage
	rm -rf $(BUILD)/coverage/CMakeFiles/*/src/*/*.gcda $(BUILD)/coverage/CMakeFiles/*/src/*/*/*.gcda
	CFLAGS='--coverage -fprofile-update=atomic' $(MAKE) test BUILD=$(BUILD)/coverage TESTERS=$(TESTERS)
	gcovr $(BUILD)/coverage --filter src --gcov-ignore-parse-errors --output $(BUILD)/coverage.txt \
	  2> $(BUILD)/coverage.log
	@tail -n 2 $(BUILD)/coverage.txt

# FUZZ names some targets, and FUZZ_SECONDS is the time for each.
FUZZ_SECONDS ?= 300
fuzz: modules $(TESTERS)/installed
	@tools/setup.sh test fuzz
	@$(call build,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang -DHANSA_TESTS=ON -DHANSA_FUZZ=ON,hansa_fuzz)
	HANSA_BUILD=$(BUILD) $(TESTERS)/python tests/fuzz/campaign.py $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

lint: lint-quick tidy

lint-quick: $(LINTERS)/installed
	@tools/setup.sh build modules test lint
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	@! grep -rnE --include='*.hansa' '^.{101}' library examples
	$(PYTHON) tools/check_layers.py
	$(LINTERS)/ruff check
	$(LINTERS)/ruff format --check
	$(LINTERS)/mypy
	@$(call build,$(BUILD),-DHANSA_TESTS=ON -DHANSA_WERROR=ON)

# Reads the compile commands and generated headers that lint-quick leaves.
tidy:
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) | \
	  xargs -P $(JOBS) -n 1 clang-tidy -p $(BUILD) --quiet

# PyTorch from PyPI brings gigabytes of CUDA, so it takes part only if an interpreter has it.
bench: export PEERS_CACHE = $(BUILD)/bench/cache
bench: COMPARE = $(BENCHERS)/python bench/compare.py --hansa $(BUILD)/hansa \
  --torch-python $(TORCH_PYTHON) --tff-python $(TFF)/python $(BENCH)
bench: modules $(BUILD)/bench/images $(TESTERS)/installed
	-@$(MAKE) $(TFF)/installed
	@$(stage_package)
	@tools/setup.sh demo test isolate
	@$(call build,$(BUILD),-DHANSA_TESTS=ON,bench_calls bench_peak)
	@$(BUILD)/bench_calls $(BUILD)/bench/images
	@peers='jax fedjax'; \
	if $(TORCH_PYTHON) -c 'import torch, numpy' 2>/dev/null; then peers="$$peers pytorch"; \
	else echo "To include PyTorch and pfl, set TORCH_PYTHON to a Python that has them." >&2; fi; \
	if $(TORCH_PYTHON) -c 'import torch, pfl' 2>/dev/null; then peers="$$peers pfl"; fi; \
	if tools/isolate.sh true; then peers="$$peers flower"; \
	else echo "Flower and TFF are left out, as they cannot be kept on loopback here." >&2; fi; \
	if test -f $(TFF)/installed && tools/isolate.sh true; then peers="$$peers tff"; fi; \
	$(COMPARE) --peers $$peers && $(COMPARE) untuned --peers $$peers
	@python=$(BENCHERS)/python; \
	if $(TORCH_PYTHON) -c 'import torch, cffi' 2>/dev/null; then python=$(TORCH_PYTHON); fi; \
	PYTHONPATH=$(BUILD)/python $$python bench/from_python.py
	@if $(TORCH_PYTHON) -c 'import peft, cffi' 2>/dev/null; then PYTHONPATH=$(BUILD)/python $(TORCH_PYTHON) bench/lora.py; \
	else echo "To include LoRA, set TORCH_PYTHON to a Python that has PEFT and cffi." >&2; fi
	@if $(TORCH_PYTHON) -c 'import torchvision, cffi' 2>/dev/null; then PYTHONPATH=$(BUILD)/python $(TORCH_PYTHON) bench/networks.py; \
	else echo "To include real networks, set TORCH_PYTHON to a Python that has torchvision and cffi." >&2; fi
	@$(BENCHERS)/python bench/private.py --hansa $(BUILD)/hansa --torch-python $(TORCH_PYTHON)
	@$(BENCHERS)/python bench/scaling.py --hansa $(BUILD)/hansa
	@PYTHONPATH=$(BUILD)/python $(BENCHERS)/python bench/fits.py --hansa $(BUILD)/hansa
	@$(BENCHERS)/python bench/trees.py --hansa $(BUILD)/hansa
	@$(BENCHERS)/python bench/queries.py --hansa $(BUILD)/hansa
	@$(BENCHERS)/python bench/costs.py --hansa $(BUILD)/hansa
	@HANSA_BUILD=$(BUILD) $(TESTERS)/python bench/consortium.py

# DEVICE=cpu measures the PyTorch engine where there is no GPU.
DEVICE ?= cuda
DEVICE_JAX = $(if $(filter cpu,$(DEVICE)),$(BENCHERS),$(GPU_JAX))
bench-gpu: export PEERS_CACHE = $(BUILD)/bench/cache
bench-gpu: all $(DEVICE_JAX)/installed
	@$(stage_package)
	@tools/setup.sh demo
	@$(find_torch); \
	$$python bench/gpu.py --hansa $(BUILD)/hansa --device $(DEVICE) \
	  --jax-python $(DEVICE_JAX)/python $(BENCH) && \
	PYTHONPATH=$(BUILD)/python $$python bench/lora.py --device $(DEVICE) --threads $(JOBS) \
	  --jax-python $(DEVICE_JAX)/python $(LORA)

$(BUILD)/bench/images: $(BENCHERS)/installed
	@mkdir -p $@
	@cd $@ && $(abspath $(BENCHERS))/python -c "import numpy as n; \
	  n.save('x', n.zeros((20, 28, 28, 1), 'f')); n.save('y', n.arange(20) % 10)"

reproduce: all $(ORACLES)/installed
	@tools/setup.sh demo
	$(ORACLES)/python bench/reproduce.py --hansa $(BUILD)/hansa \
	  --fashion "$(FASHION_MNIST)" --data "$(DATA)"

format: $(LINTERS)/installed
	@tools/setup.sh lint
	@clang-format -i $(C_FILES)
	@$(LINTERS)/ruff format

$(LINTERS)/installed: tools/requirements.txt
$(BENCHERS)/installed: bench/requirements.txt
$(GPU_JAX)/installed: bench/gpu-requirements.txt
$(ORACLES)/installed: bench/reproduce-requirements.txt
$(TESTERS)/installed: tests/requirements.txt
$(INTEROP)/installed: tests/interop/requirements.txt
$(PACKERS)/installed: tools/wheel-requirements.txt
$(TFF)/installed: tests/tff/requirements.txt
$(TFF)/installed: PYTHON := $(TFF_PYTHON)
# It pins a jaxlib that has been withdrawn, so its other needs are listed for it.
$(TFF)/installed: AFTERWARDS = --no-deps tensorflow-federated==0.87.0
$(addsuffix /installed,$(LINTERS) $(TESTERS) $(INTEROP) $(BENCHERS) $(GPU_JAX) $(ORACLES) $(PACKERS) \
  $(TFF)):
	@tools/setup.sh python
	$(PYTHON) -m venv $(dir $(@D))
	$(@D)/pip install --quiet --disable-pip-version-check --requirement $^
	$(if $(AFTERWARDS),$(@D)/pip install --quiet --disable-pip-version-check $(AFTERWARDS))
	@touch $@

# conda-forge's PyTorch for CPUs is a tenth of the size of PyPI's, which brings CUDA.
$(ENGINE)/installed: PACKAGES = cffi numpy pytest pytest-xdist
$(ENGINE)/installed:
	@tools/setup.sh python
	if command -v micromamba > /dev/null; then \
	  micromamba create --quiet --yes --prefix $(abspath $(dir $(@D))) --override-channels \
	    --channel conda-forge python=3.11 pytorch-cpu $(PACKAGES); \
	else $(PYTHON) -m venv $(dir $(@D)) && \
	  $(@D)/pip install --quiet --disable-pip-version-check torch $(PACKAGES); fi
	@touch $@

clean:
	rm -rf $(BUILD)
