#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "sessions/sandbox/limits/cgroup_place.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input serves as both files: each parser passes over the other's lines. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = alloc_substring((const char *)data, size);
    AUTO_FREE char *v1 = cgroup_place("cpu", text, text);
    AUTO_FREE char *v2 = cgroup_place(NULL, text, text);

    assert(!v1 || (v1[0] == '/' && !strstr(v1, "/../")));
    assert(!v2 || (v2[0] == '/' && !strstr(v2, "/../")));
    return 0;
}
