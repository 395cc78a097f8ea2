# Running, testing and checking. Each task first installs what it needs: see docs/development.md.

ENVS ?= .envs
TOOLS := $(abspath $(ENVS))/tools/bin
SETUP := packaging/setup

# Each task builds in a second make, which sees the packages that set-up has just installed.
JOBS ?= $(shell nproc)
SUBMAKE = --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: run test test-unit test-e2e test-sanitize bench lint lint-c lint-python format fuzz
.PHONY: programs test-programs kernel-env languages-env tools-env tidy run-fuzzers

# Plain `make` installs nothing, but names what is missing before the compiler trips over it.
$(SOURCES:%.c=$(BUILD)/obj/%.o) $(INIT_SOURCES:%.c=$(BUILD)/obj/static/%.o) $(LLHTTP_OBJECTS): \
    | $(BUILD)/obj/.checked

$(BUILD)/obj/.checked: packaging/debian/build.txt
	@$(SETUP) check build
	@mkdir -p $(@D) && touch $@

programs:
	@$(SETUP) packages build
	@$(MAKE) -s $(SUBMAKE) all

test-programs:
	@$(SETUP) packages build test
	@$(MAKE) -s $(SUBMAKE) all $(UNIT_TESTS)

kernel-env:
	@$(SETUP) python kernel $(ENVS)/kernel
	@mkdir -p $(BUILD)/libexec
	@ln -sfn $(abspath $(ENVS))/kernel $(BUILD)/libexec/kernel-env

languages-env:
	@$(SETUP) python languages $(ENVS)/languages

tools-env:
	@$(SETUP) python tools $(ENVS)/tools

# `cellblock lab` takes its JupyterLab from lab-env if there is one, and else from PATH.
.PHONY: lab lab-env run-envs
lab-env: kernel-env
	@$(SETUP) python tools $(ENVS)/tools
	@ln -sfn $(abspath $(ENVS))/tools $(BUILD)/libexec/lab-env

run-envs: $(if $(shell command -v jupyter-lab),kernel-env,lab-env)

# Downloads mostly wait, so they get a job of their own beside the compilers.
BUILD_BESIDE = $(SETUP) packages build && \
    $(MAKE) -s $(subst -j$(JOBS),-j$(shell echo $$(($(JOBS) + 1))),$(SUBMAKE)) all

run:
	+@$(BUILD_BESIDE) run-envs
	@exec $(BUILD)/cellblock serve $(ARGS)

# Never the checkout itself, whose Makefile kernels could then change.
DIR = notebooks

lab: $(filter notebooks,$(DIR))
	+@$(BUILD_BESIDE) lab-env
	@exec $(BUILD)/cellblock lab $(ARGS) '$(patsubst ~/%,$(HOME)/%,$(DIR))'

notebooks:
	@mkdir $@ && cp examples/tour.ipynb $@/

test: test-unit test-e2e

# The tests spend part of their time waiting, so two workers share each core.
WORKERS ?= $(shell echo $$(($(JOBS) * 2)))

UNIT_TARGETS := $(patsubst $(BUILD)/tests/test_%,unit/%,$(UNIT_TESTS))

.PHONY: quick $(UNIT_TARGETS)
test-unit: test-programs
	@$(MAKE) --no-print-directory -j$(WORKERS) --output-sync $(UNIT_TARGETS)

# A program's output is shown only if it fails.
$(UNIT_TARGETS): unit/%: $(BUILD)/tests/test_%
	@$< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$@: $$(grep -c '^\[ *OK \]' $<.log) passed$$(grep -q '^\[ *SKIPPED' $<.log && echo ', some skipped')"

quick: test-unit
	@$(MAKE) --no-print-directory test-e2e ARGS="-q @tests/e2e/quick.txt $(ARGS)"

test-e2e: test-programs kernel-env languages-env tools-env
	@$(SETUP) node $(ENVS)/node
	CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest --numprocesses $(WORKERS) $(ARGS)

.PHONY: test-cold
test-cold:
	@CELLBLOCK_START=cold $(MAKE) --no-print-directory test-e2e

.PHONY: test-long
test-long:
	@$(MAKE) --no-print-directory test-e2e ARGS="-m long $(ARGS)"

.PHONY: test-packages
test-packages: programs tools-env
	@$(SETUP) packages packages
	@$(SETUP) python packages $(ENVS)/packages
	CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest tests/packages/compare.py \
	    tests/packages/saved.py $(ARGS)

.PHONY: compiled-env test-compiled
compiled-env:
	@$(SETUP) python compiled $(ENVS)/compiled

test-compiled: programs kernel-env tools-env compiled-env
	CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest \
	    tests/e2e/sessions/kernel/compiled.py $(ARGS)

.PHONY: test-recipes
test-recipes: programs kernel-env tools-env
	@$(SETUP) python langchain $(ENVS)/langchain
	@$(SETUP) python openai-agents $(ENVS)/openai-agents
	CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest tests/recipes/frameworks.py $(ARGS)

SOAK_SEED ?= 1
SOAK_FAULTS ?= 200
SOAK_SESSIONS ?= 5000

.PHONY: soak
soak: programs kernel-env tools-env
	CELLBLOCK_BUILD=$(abspath $(BUILD)) SOAK_SEED=$(SOAK_SEED) SOAK_FAULTS=$(SOAK_FAULTS) \
	    SOAK_SESSIONS=$(SOAK_SESSIONS) $(TOOLS)/python -m pytest tests/soak -m soak -s $(ARGS)

# As root. The image lies outside the checkout, which may be closed to the tests' ordinary user.
IMAGE ?= /var/tmp/cellblock-test-image

.PHONY: test-image
test-image: | $(IMAGE)
	@CELLBLOCK_TEST_IMAGE=$(IMAGE) $(MAKE) --no-print-directory test-e2e \
	    ARGS="tests/e2e/sessions/sandbox/test_image.py \
	    tests/e2e/sessions/environment/test_pulled_images.py $(ARGS)"

# debootstrap does not follow a dependency on a virtual package, so two providers are named.
$(IMAGE):
	@$(SETUP) packages image
	@rm -rf --one-file-system $@.partial
	debootstrap --variant=minbase \
	    --include=python3-ipykernel,python3-cffi-backend,libboost-regex1.74.0 bookworm $@.partial
	@mv $@.partial $@

test-sanitize:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize SANITIZE=1 test

.PHONY: test-cgroup2
test-cgroup2: programs kernel-env tools-env
	@$(SETUP) packages guest
	@$(MAKE) -s $(SUBMAKE) $(BUILD)/cellblock.1
	@$(SETUP) unpack guest-unpacked $(ENVS)/guest
	@CELLBLOCK_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(TOOLS)/python tests/cgroup2/boot.py \
	    $(abspath $(ENVS))/guest $(ARGS)

.PHONY: test-cluster
test-cluster: programs kernel-env tools-env
	@$(SETUP) packages test cluster
	@$(SETUP) python cluster $(ENVS)/cluster
	@$(SETUP) node $(ENVS)/node
	CELLBLOCK_BUILD=$(abspath $(BUILD)) tests/cluster/isolate \
	    $(TOOLS)/python -m pytest tests/cluster/on_nomad.py $(ARGS)

bench: programs kernel-env tools-env
	@CELLBLOCK_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(TOOLS)/python -m bench $(ARGS)

C_FILES = $(sort $(shell find protocol host kernel-shim sessions gateway tests -name '*.[ch]'))
TYPED_PYTHON = $(shell find $(wildcard clients examples kernel-shim packaging) -name '*.py' -not -path '*/build/*')
TIDY_TARGETS := $(addprefix tidy/,$(SOURCES))

lint: lint-layers lint-c lint-python

.PHONY: lint-layers objects
lint-layers: tools-env
	@$(SETUP) packages build
	@$(MAKE) -s $(SUBMAKE) objects
	@$(TOOLS)/python packaging/check_layers.py $(BUILD)/obj

objects: $(SOURCES:%.c=$(BUILD)/obj/%.o)

lint-c:
	@$(SETUP) packages build lint
	@clang-format --dry-run --Werror $(C_FILES)
	@shellcheck tests/cluster/isolate $(SETUP) .ci/run $(PACKAGING_SCRIPTS) \
	    kernel-shim/jail/scripts/*.sh kernel-shim/shell/*.sh
	@$(MAKE) $(SUBMAKE) --keep-going --output-sync tidy

.PHONY: $(TIDY_TARGETS)
tidy: $(TIDY_TARGETS)
$(TIDY_TARGETS): tidy/%: $(BUILD)/tidy/%.passed

# A file is checked again only when it, a header that it includes, or the list of checks changes.
$(BUILD)/tidy/%.passed: % .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(CPPFLAGS) -MM -MP -MT $@ -MF $(@:.passed=.d) $<
	@clang-tidy --quiet $< -- $(LANGUAGE) $(CPPFLAGS) -fno-caret-diagnostics
	@touch $@

-include $(wildcard $(SOURCES:%=$(BUILD)/tidy/%.d))

lint-python: tools-env
	@$(TOOLS)/ruff check
	@$(TOOLS)/ruff format --check
	@$(if $(TYPED_PYTHON),$(TOOLS)/mypy $(TYPED_PYTHON))

format: tools-env
	@$(SETUP) packages lint
	@clang-format -i $(C_FILES)
	@$(TOOLS)/ruff format

FUZZ_SECONDS ?= 5
FUZZ_SEED ?= 1
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_TARGETS := $(addprefix run-fuzzer/,$(FUZZ))

fuzz:
	@$(SETUP) packages build fuzz
	@$(MAKE) -s $(SUBMAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' run-fuzzers

$(FUZZ:%=$(BUILD)/fuzz_%): $(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(LAYERS)
	$(LINK) $(SANITIZERS) -fsanitize=fuzzer -pie -o $@ $^ $(LIBS)

# libFuzzer writes only to the first directory that it is given, so the seeds stay as they are.
.PHONY: $(FUZZ_TARGETS)
run-fuzzers: $(FUZZ_TARGETS)
$(FUZZ_TARGETS): run-fuzzer/%: $(BUILD)/fuzz_%
	@rm -rf $<.corpus && mkdir $<.corpus
	@$< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$<- \
	    $<.corpus $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
	@echo "fuzz_$*: $$(grep '^Done' $<.log)"
