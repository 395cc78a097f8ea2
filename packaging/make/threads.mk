# The library that Python kernels load to keep their native threads across a fork. cellblock-jail
# holds it, and writes it into each jail. A kernel's Python has no sanitizer's runtime.

THREADS_LIBRARY := $(BUILD)/lib/libthreads.so

$(THREADS_LIBRARY): $(wildcard kernel-shim/threads/*.[ch])
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) $(filter-out -fPIE,$(HARDEN)) $(FORTIFY) $(CFLAGS) \
	    $(HARDEN_LINK) $(LDFLAGS) -fPIC -shared -s -Wl,-Bsymbolic -o $@ $(filter %.c,$^)

$(BUILD)/obj/kernel-shim/jail/python_site.o: $(THREADS_LIBRARY)
$(BUILD)/obj/kernel-shim/jail/python_site.o: private HARDEN += -Wa,-I$(BUILD)/lib
