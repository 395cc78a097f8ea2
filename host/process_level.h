#pragma once

#include <stdbool.h>

/* Whether a process belongs to a PID namespace within the one that a /proc shows, as those of a
 * session's forks do. `proc` is that directory, and `pid` an entry of it. */
bool process_is_nested(int proc, const char *pid);

/* The same, from the text of its `status`. */
bool process_status_is_nested(const char *status);
