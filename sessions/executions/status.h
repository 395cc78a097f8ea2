#pragma once

#include <stdbool.h>

enum execution_status {
    EXECUTION_QUEUED,
    EXECUTION_RUNNING,
    EXECUTION_OK,
    EXECUTION_ERROR,
    EXECUTION_INTERRUPTED,
    EXECUTION_TIMEOUT,
    EXECUTION_ABORTED, /* never run, or cut short by a restart or a stop */
    EXECUTION_DIED,
};

/* As the API and the store have it. */
const char *execution_status_name(enum execution_status status);

/* A word that is not known reads as EXECUTION_ABORTED. */
enum execution_status execution_status_parse(const char *name);

static inline bool execution_status_is_final(enum execution_status status)
{
    return status > EXECUTION_RUNNING;
}
