# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
ARM := $(CURDIR)/.venv/arm64
ARM_APT := apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1 \
	-o Dir::State=$(ARM)/apt -o Dir::State::status=/dev/null -o Dir::Cache=$(ARM)/apt

.PHONY: demo fuzz test-arm test-old-x86 test test-gpu lint bench bench-gpu

# make demo [IMAGE=photo.jpg]
demo: .venv/installed-demo
	$(BIN)/python examples/demo.py $(if $(IMAGE),"$(IMAGE)")

# make test [ARGS="-k resize"]
test: .venv/installed-test
	$(BIN)/python -m pytest -n auto $(ARGS)

# make fuzz [ARGS="--seed 1000 --seconds 3600"]
fuzz: .venv/installed-test
	$(BIN)/python -m tests.fuzz $(ARGS)

# These two need qemu-user and an x86-64 host. `make test-arm` also needs apt, but not root.
# make test-arm [ARGS="--seed 100 --seeds 200"] [TESTS=tests/ops/test_resize.py]
TESTS ?= tests/lang/test_primitives.py
ARM_PYTHON := qemu-aarch64 -L $(ARM) -E PYTHONPATH=src:$(ARM)/site $(ARM)/usr/bin/python3
OLD_PYTHON := qemu-x86_64 -cpu Nehalem -U OPENBLAS_CORETYPE $(BIN)/python

test-arm: .venv/installed-test $(ARM)/installed
	$(BIN)/python -m tests.fuzz.emulate $(ARGS) neon $(ARM_PYTHON)
	$(ARM_PYTHON) -m pytest -q $(TESTS)

test-old-x86: .venv/installed-test
	$(BIN)/python -m tests.fuzz.emulate $(ARGS) portable $(OLD_PYTHON)
	$(OLD_PYTHON) -m pytest -q $(TESTS)

# These two download nothing, so that they run on a GPU host without a network: see docs/gpu.md.
# make test-gpu [DEVICE=cuda] [GPU_PYTHON=python] [ARGS="-k resize"]
GPU_PYTHON ?= $(BIN)/python
DEVICE ?= $(shell $(GPU_PYTHON) -c "import rewarp; print('cuda' if 'cuda' in rewarp.devices() else 'opencl')")
SHARED_TESTS := $(addprefix tests/ops/test_,$(addsuffix .py,layouts out types resize resize_rules resize_like \
	resize_fused resize_preprocess sampling sampling_rules sampling_antialias)) \
	$(addprefix tests/compat/test_,$(addsuffix .py,acl opencv paddle pillow scipy tensorflow torch tvm))
# A driver does not survive a fork, and a device sums a convolution in another order, which tests/gpu allows for.
NOT_SHARED := --deselect "tests/ops/test_resize_preprocess.py::test_works_in_data_loader_workers[fork]" \
	--deselect "tests/compat/test_tvm.py::test_conforms[deformable_conv2d]"

test-gpu:
	$(GPU_PYTHON) -c "import rewarp; rewarp.set_device('$(DEVICE)')"
	REWARP_GPU_SWEEP=1 $(GPU_PYTHON) -m pytest -n auto tests/gpu $(ARGS)
	$(GPU_PYTHON) -m pytest -n auto -p tests.gpu.shadow --device $(DEVICE) $(SHARED_TESTS) $(NOT_SHARED) $(ARGS)

# make bench-gpu [DEVICE=opencl] [ARGS="-k warp"]
bench-gpu:
	$(GPU_PYTHON) -m benchmarks.gpu --device $(DEVICE) $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench [FAMILY="plain resize"] [ARGS="--quick"]
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(if $(FAMILY),--family "$(FAMILY)") $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

$(ARM)/installed: | .venv/pyvenv.cfg
	mkdir -p $(ARM)/apt/lists/partial $(ARM)/apt/archives/partial
	$(ARM_APT) update
	$(ARM_APT) install --download-only --no-install-recommends python3 libstdc++6
	for package in $(ARM)/apt/archives/*.deb; do dpkg -x $$package $(ARM); done
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --target $(ARM)/site --only-binary :all: \
		--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		--python-version $$(readlink $(ARM)/usr/bin/python3 | tr -d a-z) numpy llvmlite ml_dtypes pytest
	@touch $@
