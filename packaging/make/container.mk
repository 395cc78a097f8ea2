# The image, the pods' security settings and the AppArmor profile, in an emulated machine. As root.

SYSTEMS ?= /var/tmp/cellblock-test-container
PACKAGING_SCRIPTS += tests/container/prepare

.PHONY: test-container
test-container: tools-env deb | $(SYSTEMS)/host.ext4 $(SYSTEMS)/base.tar
	@$(SETUP) packages guest
	@CELLBLOCK_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(TOOLS)/python tests/container/boot.py \
	    $(abspath $(SYSTEMS)) $(ARGS)

$(SYSTEMS)/host $(SYSTEMS)/base: | deb
	@$(SETUP) packages image guest
	tests/container/prepare $(@F) $@ $(BUILD)/cellblock_*.deb

$(SYSTEMS)/host.ext4: | $(SYSTEMS)/host
	/usr/sbin/mkfs.ext4 -qF -d $(SYSTEMS)/host $@.partial 8G
	@mv $@.partial $@

$(SYSTEMS)/base.tar: | $(SYSTEMS)/base
	tar --create --numeric-owner --file $@.partial --directory $(SYSTEMS)/base .
	@mv $@.partial $@
