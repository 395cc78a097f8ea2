# `make` builds. `make run`, `make test` and `make bench` first install what they need.

BUILD ?= build

.PHONY: all clean
all:

include packaging/make/build.mk
include packaging/make/threads.mk
include packaging/make/xeus.mk
include packaging/make/saved_state.mk
-include packaging/make/tasks.mk
-include packaging/make/previews.mk
include packaging/make/console.mk
include packaging/make/install.mk
include packaging/make/vm.mk
include packaging/make/container.mk

clean:
	rm -rf $(BUILD)
