# Compiling and linking. WERROR=1 makes warnings fatal; SANITIZE=1 adds ASan and UBSan.

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes -Wno-unused-parameter \
    $(if $(WERROR),-Werror)
HARDEN := -fPIE -fstack-protector-strong -fstack-clash-protection
# Level 3 needs GCC 12, and glibc warns of that in every file.
FORTIFY := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$(shell $(CC) -O -Werror -U_FORTIFY_SOURCE \
    -D_FORTIFY_SOURCE=3 -include features.h -E -x c /dev/null >/dev/null 2>&1 && echo 3 || echo 2)
HARDEN_LINK := -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed,--gc-sections
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined \
    -fno-sanitize-recover=all -fno-omit-frame-pointer)

# Debian 12 has no libllhttp, but its node-llhttp package installs the C sources. Ubuntu 22.04
# has neither, so packaging/setup unpacks that package among the environments.
ENVS ?= .envs
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo yes),yes)
LLHTTP_CFLAGS := $(shell pkg-config --cflags libllhttp)
LLHTTP_LIBS := $(shell pkg-config --libs libllhttp)
else
LLHTTP_ROOT := $(if $(wildcard /usr/share/llhttp/llhttp.c),,$(ENVS)/llhttp)
LLHTTP_SOURCE ?= $(LLHTTP_ROOT)/usr/share/llhttp
LLHTTP_CFLAGS ?= -isystem $(LLHTTP_ROOT)/usr/share/include/llhttp
LLHTTP_OBJECTS := $(patsubst %,$(BUILD)/obj/llhttp/%.o,api http llhttp)
endif

LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. $(LLHTTP_CFLAGS)
CCACHE := $(shell command -v ccache)
COMPILE = $(CCACHE) $(CC) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) $(HARDEN) $(CFLAGS) -ffunction-sections -MMD -MP
LINK = $(CC) $(CFLAGS) $(HARDEN_LINK) $(LDFLAGS)
LIBS := -lczmq -lzmq -ljansson -lsodium -lseccomp -levent_openssl -levent_core -lcares \
    -lssl -lcrypto -lsqlite3 -lwslay -lyaml -lz $(LLHTTP_LIBS) -lm -pthread

SOURCES := $(sort $(shell find protocol host kernel-shim sessions gateway -name '*.c'))
objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %/main.c,$(filter $(1)/%,$(SOURCES))))

# One archive per layer. Each program names only the layers that it may use.
PROTOCOL := $(BUILD)/lib/protocol.a
HOST := $(BUILD)/lib/host.a
KERNEL_SHIM := $(BUILD)/lib/kernel-shim.a
SESSIONS := $(BUILD)/lib/sessions.a
GATEWAY := $(BUILD)/lib/gateway.a
CLIENT := $(BUILD)/lib/client.a
LAYERS := $(CLIENT) $(GATEWAY) $(SESSIONS) $(KERNEL_SHIM) $(HOST) $(PROTOCOL)

$(PROTOCOL): $(call objects_in,protocol) $(LLHTTP_OBJECTS)
$(HOST): $(call objects_in,host)
$(KERNEL_SHIM): $(filter-out $(call objects_in,kernel-shim/xeus),$(call objects_in,kernel-shim))
$(SESSIONS): $(call objects_in,sessions)
$(GATEWAY): $(filter-out $(call objects_in,gateway/client),$(call objects_in,gateway))
$(CLIENT): $(call objects_in,gateway/client)

HELPERS := $(addprefix $(BUILD)/libexec/cellblock-,shim jail proxy tarball)
INIT := $(BUILD)/libexec/cellblock-init
UNIT_SOURCES := $(sort $(shell find tests/unit -name 'test_*.c'))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/tests/%,$(notdir $(UNIT_SOURCES)))

all: $(BUILD)/cellblock $(HELPERS) $(INIT)

$(BUILD)/cellblock: $(BUILD)/obj/gateway/main.o $(GATEWAY) $(SESSIONS) $(HOST) $(PROTOCOL)
	$(LINK) $(SANITIZERS) -pie -o $@ $^ $(LIBS)

# A program of its own, so that a gateway never maps libcurl.
all: $(BUILD)/libexec/cellblock-client
$(BUILD)/libexec/cellblock-client: $(BUILD)/obj/gateway/client/main.o $(CLIENT) $(GATEWAY) $(SESSIONS) $(HOST) $(PROTOCOL)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie -o $@ $^ -lcurl $(LIBS)

$(HELPERS): $(BUILD)/libexec/cellblock-%: $(BUILD)/obj/kernel-shim/%/main.o $(KERNEL_SHIM) $(HOST) $(PROTOCOL)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie -o $@ $^ $(LIBS)

# Init is static, so that it runs in any root. That rules out ASan; UBSan can still trap. It links
# only the C library: --gc-sections drops the functions of these files that call jansson.
INIT_SOURCES := $(filter kernel-shim/init/%,$(SOURCES)) host/process_level.c \
    $(patsubst %,protocol/base/%.c,alloc buffer error fd file json_check json_raw members \
        packet rights string_list utf8)

$(INIT): $(patsubst %.c,$(BUILD)/obj/static/%.o,$(INIT_SOURCES))
	@mkdir -p $(@D)
	$(LINK) -static-pie -o $@ $^

$(foreach test,$(UNIT_SOURCES:.c=),$(eval $(BUILD)/tests/$(notdir $(test)): $(BUILD)/obj/$(test).o))
$(UNIT_TESTS): $(LAYERS)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZERS) -pie -o $@ $(filter %.o,$^) $(LAYERS) $(LIBS) -lcmocka

# These drive the real programs, through a rig that they share.
$(filter $(BUILD)/tests/test_jail%,$(UNIT_TESTS)): \
    $(BUILD)/obj/tests/unit/kernel-shim/jail/jail_rig.o | $(BUILD)/libexec/cellblock-jail $(INIT)

$(BUILD)/libexec/cellblock-tarball: LIBS += -larchive

$(BUILD)/tests/test_proxy: | $(BUILD)/libexec/cellblock-proxy

# The assembler includes these files, so the compiler cannot list them.
$(BUILD)/obj/sessions/kernel/introspection/scripts.o: \
    $(wildcard kernel-shim/python/_cellblock/*.py kernel-shim/r/*.R)
$(BUILD)/obj/protocol/nbformat/sql_cell.o: $(wildcard kernel-shim/python/_cellblock/sql_*.py)
$(BUILD)/obj/gateway/fronts/mcp/pictures.o: kernel-shim/python/shrink_image.py
$(BUILD)/obj/gateway/fronts/mcp/change_tools.o: kernel-shim/shell/git_changes.sh
$(BUILD)/obj/sessions/session/ops/search.o: kernel-shim/python/search_files.py
$(BUILD)/obj/sessions/session/ops/clone.o: kernel-shim/shell/clone.sh
$(BUILD)/obj/sessions/session/scratch.o: kernel-shim/shell/scratch.sh
$(BUILD)/obj/gateway/fronts/e2b/template_plan.o: kernel-shim/shell/copy_step.sh
$(BUILD)/obj/sessions/environment/image_provider.o: kernel-shim/jail/scripts/pull_image.sh
$(BUILD)/obj/sessions/environment/packages.o: $(wildcard kernel-shim/python/build_packages/*.py)
$(BUILD)/obj/gateway/client/script.o: kernel-shim/python/run_script.py
$(BUILD)/obj/kernel-shim/jail/scripts.o: $(wildcard kernel-shim/jail/scripts/*)
$(BUILD)/obj/kernel-shim/jail/python_site.o: $(shell find kernel-shim/python/site -name '*.py')

$(LAYERS):
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(or $(SANITIZERS),$(FORTIFY)) -c -o $@ $<

$(BUILD)/obj/static/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(FORTIFY) $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error) \
	    -c -o $@ $<

# If the source is missing, the check of the packages must get its turn to say so.
$(BUILD)/obj/llhttp/%.o: $(wildcard $(LLHTTP_SOURCE)/*.c)
	@mkdir -p $(@D)
	$(CC) $(LLHTTP_CFLAGS) $(HARDEN) $(CFLAGS) $(or $(SANITIZERS),$(FORTIFY)) \
	    -c -o $@ $(LLHTTP_SOURCE)/$*.c

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
