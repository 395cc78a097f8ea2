#pragma once

#include <stdbool.h>

/* Takes the exclusive `flock` that a program holds on `fd` for as long as it runs. Fails with
 * errno at EWOULDBLOCK if another still has it after 3 s. `name` is for the log.
 *
 * The wait is for a predecessor that was killed. Its lock and its listening socket outlive it
 * while a child that it was just starting still has a copy of its descriptors. */
bool lock_take_over(int fd, const char *name);
