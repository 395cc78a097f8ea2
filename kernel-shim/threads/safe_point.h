#pragma once

#include <stdbool.h>
#include <ucontext.h>

/* Whether a thread that a signal met at `context` holds none of malloc's or the loader's locks. A
 * signal handler may call it. */
bool safe_point_is_reached(const ucontext_t *context);

/* False on a processor whose registers this cannot read. */
bool safe_point_is_known(void);
