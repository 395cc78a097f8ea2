# The Python that saves and loads a kernel's state, with the build machine's cloudpickle. The
# gateway holds it as one file: each module's name and its source, both ending with a NUL.

CLOUDPICKLE ?= $(firstword $(wildcard /usr/lib/python3*/*-packages/cloudpickle))
STATE_MODULES := $(sort $(wildcard kernel-shim/python/_cellblock_state/*.py))
CLOUDPICKLE_MODULES = $(filter-out %/__init__.py,$(wildcard $(CLOUDPICKLE)/*.py))

$(BUILD)/lib/saved_state.modules: $(STATE_MODULES) $(CLOUDPICKLE_MODULES)
	@test -f '$(CLOUDPICKLE)/cloudpickle.py' || { \
	    echo 'Install python3-cloudpickle, or set CLOUDPICKLE to the folder of that package' >&2; \
	    exit 1; }
	@mkdir -p $(@D)
	@for file in $^; do \
	    printf '%s\0' "$$(basename "$$file" .py)" && cat "$$file" && printf '\0' || exit 1; \
	done >$@.partial
	@mv $@.partial $@

$(BUILD)/obj/sessions/kernel/saved/dialect.o: $(BUILD)/lib/saved_state.modules \
    kernel-shim/r/saved_state.R
$(BUILD)/obj/sessions/kernel/saved/dialect.o: private HARDEN += -Wa,-I$(BUILD)/lib
