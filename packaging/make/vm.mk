# "isolation": "vm": its two programs, its runtime and its tests. See docs/isolation.md.

# Static, as init is: one runs in a guest that has no files yet, and both share their code.
VM_PROGRAMS := $(BUILD)/libexec/cellblock-relay $(BUILD)/libexec/cellblock-guest
VM_SHARED := $(filter kernel-shim/tunnel/%,$(SOURCES)) kernel-shim/init/packets.c \
    kernel-shim/confine/privileges.c $(filter protocol/base/%,$(INIT_SOURCES)) \
    $(patsubst %,protocol/base/%.c,clock path)
RELAY_SOURCES := $(filter kernel-shim/relay/%,$(SOURCES)) $(filter-out %/guest_end.c,$(VM_SHARED)) \
    kernel-shim/shim/tail.c protocol/ipc/guest_plan.c protocol/ipc/jail_plan.c
GUEST_SOURCES := $(filter kernel-shim/guest/%,$(SOURCES)) $(filter-out %/host_end.c,$(VM_SHARED)) \
    $(patsubst %,kernel-shim/%.c,confine/loopback confine/mount_fd jail/rootfs shim/ports/listeners)

all: $(VM_PROGRAMS)
$(BUILD)/libexec/cellblock-relay: $(RELAY_SOURCES:%.c=$(BUILD)/obj/static/%.o)
$(BUILD)/libexec/cellblock-guest: $(GUEST_SOURCES:%.c=$(BUILD)/obj/static/%.o)
$(VM_PROGRAMS):
	@mkdir -p $(@D)
	$(LINK) -static-pie -o $@ $^

.PHONY: vm-env install-vm test-vm
vm-env:
	@$(SETUP) packages vm
	@$(SETUP) vm $(ENVS)/vm
	@mkdir -p $(BUILD)/libexec
	@ln -sfn $(abspath $(ENVS))/vm $(BUILD)/libexec/vm

install-vm:
	@test -n '$(DESTDIR)' || $(SETUP) packages vm
	@umask 022 && $(SETUP) vm '$(DEST_HELPERS)/vm'
	@rm -f '$(DEST_HELPERS)/vm.lock'

# ACCELERATOR=kvm needs /dev/kvm. Under emulation, one worker boots one guest at a time.
ACCELERATOR ?= emulation
test-vm: programs kernel-env languages-env tools-env vm-env
	CELLBLOCK_BUILD=$(abspath $(BUILD)) CELLBLOCK_ISOLATION=vm CELLBLOCK_ACCELERATOR=$(ACCELERATOR) \
	    $(TOOLS)/python -m pytest $(or $(ARGS),tests/vm/in_machine.py @tests/vm/shared.txt)
