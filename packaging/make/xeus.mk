# The library that is preloaded into xeus kernels. cellblock-jail holds it, and writes it into each
# jail. A kernel has no sanitizer's runtime.

XEUS_LIBRARY := $(BUILD)/lib/libkeepmessages.so

$(XEUS_LIBRARY): kernel-shim/xeus/keep_messages.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) $(filter-out -fPIE,$(HARDEN)) $(FORTIFY) $(CFLAGS) \
	    $(HARDEN_LINK) $(LDFLAGS) -fPIC -shared -s -o $@ $<

$(BUILD)/obj/kernel-shim/jail/scripts.o: $(XEUS_LIBRARY)
$(BUILD)/obj/kernel-shim/jail/scripts.o: private HARDEN += -Wa,-I$(BUILD)/lib
