# Installing and packaging, and the tests of both: see docs/deployment.md.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr,$(PREFIX)),/etc,$(PREFIX)/etc)

.PHONY: install install-kernel uninstall deb test-install test-kubernetes

# The program finds its helpers relative to itself, so these places cannot be set one by one.
DEST = $(DESTDIR)$(PREFIX)
DEST_HELPERS = $(DEST)/libexec/cellblock
DEST_MANUAL = $(DEST)/share/man/man1/cellblock.1
DEST_COMPLETION = $(DEST)/share/bash-completion/completions/cellblock
DEST_APPARMOR = $(DEST)/share/cellblock/apparmor/cellblock
DEST_UNITS = $(DEST)/lib/systemd/system
DEST_CONFIG = $(DESTDIR)$(SYSCONFDIR)/cellblock/config.json
HELPER_PROGRAMS = $(HELPERS) $(INIT) $(VM_PROGRAMS) $(BUILD)/libexec/cellblock-client
PACKAGING_SCRIPTS = packaging/completion/cellblock.bash packaging/manual/generate console/bundle \
    packaging/vm/assemble \
    $(addprefix packaging/deb/,assemble postinst prerm postrm)

for_sed = $(subst &,\&,$(subst |,\|,$(1)))
FILL_IN = sed -e 's|@PREFIX@|$(call for_sed,$(PREFIX))|g' \
    -e 's|@SYSCONFDIR@|$(call for_sed,$(SYSCONFDIR))|g' \
    -e 's|^@{helpers} = .*|@{helpers} = "$(call for_sed,$(PREFIX))/libexec/cellblock"|'
fill_in = install -D -m 644 $(1) '$(2)' && $(FILL_IN) -i '$(2)'

# The package that `cellblock lab` runs in JupyterLab's Python.
all: $(BUILD)/libexec/python/cellblock
$(BUILD)/libexec/python/cellblock:
	@mkdir -p $(@D)
	@ln -sfnr clients/python/cellblock $@

install: all $(BUILD)/cellblock.1
	@case '$(PREFIX)' in /*) ;; *) echo 'PREFIX must start with /, unlike $(PREFIX)' >&2; exit 1;; esac
	install -D -m 755 -t '$(DEST_HELPERS)' $(HELPER_PROGRAMS)
	rm -rf '$(DEST_HELPERS)/python'
	cd clients/python && find cellblock -type f -not -path '*/__pycache__/*' \
	    -exec install -D -m 644 {} '$(abspath $(DEST_HELPERS))/python/{}' ';'
	rm -rf '$(DEST_HELPERS)/console'
	@test -d $(CONSOLE) || echo 'Installing without the console, which `make console` builds.' >&2
	test ! -d $(CONSOLE) || install -D -m 644 -t '$(DEST_HELPERS)/console' $(CONSOLE)/*
	test ! -d $(CONSOLE) || install -D -m 644 $(CONSOLE)/licenses.txt \
	    '$(DEST)/share/doc/cellblock/console-licenses.txt'
	install -D -m 755 -t '$(DEST)/bin' $(BUILD)/cellblock
	install -D -m 644 -t '$(DEST)/share/doc/cellblock' README.md CHANGELOG.md
	install -D -m 644 -t '$(DEST)/share/doc/cellblock/docs' docs/*.md docs/*.yaml
	install -D -m 644 -t '$(DEST)/share/doc/cellblock/docs/images' docs/images/*
	install -D -m 644 -t '$(DEST)/share/doc/cellblock/examples' examples/*.*
	install -D -m 644 -t '$(DEST)/share/doc/cellblock/examples/median' examples/median/*.py
	install -D -m 644 packaging/completion/cellblock.bash '$(DEST_COMPLETION)'
	$(call fill_in,$(BUILD)/cellblock.1,$(DEST_MANUAL))
	$(call fill_in,packaging/apparmor/cellblock,$(DEST_APPARMOR))
	$(call fill_in,packaging/systemd/cellblock.service.in,$(DEST_UNITS)/cellblock.service)
	install -m 644 packaging/systemd/cellblock-sessions.service '$(DEST_UNITS)'
	test -e '$(DEST_CONFIG)' || install -D -m 600 packaging/systemd/config.json '$(DEST_CONFIG)'

$(BUILD)/cellblock.1: $(wildcard packaging/manual/*) $(BUILD)/cellblock \
    $(BUILD)/libexec/cellblock-client
	packaging/manual/generate $(BUILD)/cellblock >$@.partial
	@mv $@.partial $@

# An environment has its own path written all through it, so it cannot be staged.
install-kernel:
	@test -z '$(DESTDIR)' || { echo 'install-kernel cannot use DESTDIR' >&2; exit 1; }
	@umask 022 && $(SETUP) python kernel '$(DEST_HELPERS)/kernel-env'

# The config and the state directory stay.
uninstall:
	rm -f '$(DEST)/bin/cellblock' '$(DEST_MANUAL)' '$(DEST_COMPLETION)' \
	    '$(DEST_UNITS)/cellblock.service' '$(DEST_UNITS)/cellblock-sessions.service'
	rm -rf '$(DEST_HELPERS)' '$(DEST)/share/cellblock' '$(DEST)/share/doc/cellblock'

deb: programs
	@$(SETUP) packages deb
	@rm -rf $(BUILD)/deb $(BUILD)/cellblock_*.deb
	@$(MAKE) -s $(SUBMAKE) install DESTDIR=$(BUILD)/deb/debian/cellblock PREFIX=/usr SYSCONFDIR=/etc
	@packaging/deb/assemble $(BUILD)/deb $(BUILD)

PYTEST_DEPLOY = CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest

test-install: deb tools-env
	@$(SETUP) packages install
	$(PYTEST_DEPLOY) tests/deploy/from_package.py tests/deploy/from_source.py $(ARGS)

test-kubernetes: programs kernel-env tools-env
	@$(SETUP) packages kubernetes
	@$(SETUP) python kubernetes $(ENVS)/kubernetes
	$(PYTEST_DEPLOY) tests/deploy/on_kubernetes.py $(ARGS)
