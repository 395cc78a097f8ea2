# `make` builds. `make run`, `make test` and `make bench` first install what they need.

BUILD ?= build

.PHONY: all clean
all:

include packaging/make/build.mk
include packaging/make/threads.mk
-include packaging/make/tasks.mk
include packaging/make/install.mk

clean:
	rm -rf $(BUILD)

# These tables do not give their placements yet.
$(patsubst %.c,$(BUILD)/obj/%.o,gateway/cluster/cluster.c gateway/cluster/routes.c gateway/fronts/e2b/contexts.c gateway/fronts/e2b/watch.c gateway/fronts/v1/execute_routes.c gateway/fronts/v1/execution_routes.c): WARNINGS += -Wno-missing-field-initializers
