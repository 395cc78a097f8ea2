#include "sessions/executions/status.h"

#include <string.h>

#include "protocol/base/macros.h"

static const char *const names[] = {"queued",      "running", "ok",      "error",
                                    "interrupted", "timeout", "aborted", "died"};

const char *execution_status_name(enum execution_status status)
{
    return names[status];
}

enum execution_status execution_status_parse(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(names); i++) {
        if (strcmp(names[i], name) == 0)
            return (enum execution_status)i;
    }
    return EXECUTION_ABORTED;
}
