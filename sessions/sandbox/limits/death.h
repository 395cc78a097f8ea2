#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "protocol/base/bytes.h"
#include "protocol/base/macros.h"

/* Why a kernel ended. */
struct death {
    /* A stable word: exit, signal, timeout, memory, disk, pids, protocol, start or sandbox. */
    const char *reason;
    char text[1024]; /* completes "The kernel died: " */
};

void death_set(struct death *death, const char *reason, const char *format, ...) PRINTF_LIKE(3);

/* Ends the text of a death by a limit that the session cannot raise. */
#define DEATH_AT_CEILING "; its profile allows no more"

/* Only a death's text is stored. These find in one the limit that caused it, as the API names that,
 * or NULL; and whether that was at its ceiling. */
const char *death_limit_in(struct bytes text);
bool death_is_at_ceiling(struct bytes text);

/* From the body of EVENT_KERNEL_EXITED. A kernel that was still starting has nothing else to
 * explain itself with, so its last output is then included. */
void death_read(struct death *death, const json_t *outcome, bool was_starting);
