# The console's bundle. Only installing its packages needs npm, so plain `make` bundles it if they
# are there already, and otherwise goes without.

CONSOLE := $(BUILD)/libexec/console
CONSOLE_MODULES := $(abspath $(ENVS))/console/node_modules
CONSOLE_SOURCES := $(shell find console/src console/static -type f)
LINTERS := $(abspath $(ENVS))/node-lint/node_modules/.bin

.PHONY: console console-env console-env-if-possible lint-typescript

ifeq ($(shell cmp -s console/package-lock.json $(ENVS)/console/.cellblock-stamp && echo yes),yes)
all: $(CONSOLE)/index.html
endif

console: console-env
	@$(MAKE) -s --no-print-directory $(CONSOLE)/index.html

console-env:
	@$(SETUP) packages console
	@$(SETUP) node $(ENVS)/console console

console-env-if-possible:
	@$(MAKE) -s --no-print-directory console-env || echo 'make: going on without the console' >&2

# Each of these then builds `all` in a second make, which finds the packages.
test-programs deb: console-env
run lab: console-env-if-possible

# A gateway maps these files, so they are replaced and never rewritten.
$(CONSOLE)/index.html: $(CONSOLE_SOURCES) console/package-lock.json console/bundle
	@console/bundle $(CONSOLE_MODULES) $(CONSOLE).partial
	@rm -rf $(CONSOLE) && mv $(CONSOLE).partial $(CONSOLE)

# The link lets tsc, and an editor, find the packages' types.
lint: lint-typescript
lint-typescript: console-env
	@$(SETUP) node $(ENVS)/node-lint packaging/node-lint
	@ln -sfn $(CONSOLE_MODULES) console/node_modules
	@$(LINTERS)/biome ci --error-on-warnings --colors=off
	@$(LINTERS)/tsc --project console
	@$(LINTERS)/tsc --allowJs --checkJs --noEmit --strict false --target es2023 --module preserve \
	    clients/python/cellblock/jupyter/labextensions/cellblock/*.js
