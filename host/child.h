#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

/* cellblock's helper programs, as child processes. They are held by pidfd, so a signal never
 * reaches a process that has taken over the number. */

struct child_plan {
    const char *helper;      /* as "cellblock-shim" */
    const char *const *args; /* after the program's name; ends with NULL; may be NULL */
    int error_fd;            /* its standard error, or -1 for ours */
    int fds[2];              /* become 3 and 4 */
    size_t fd_count;
};

/* Returns a pidfd. The child has an empty environment, a session of its own, and no other
 * descriptors. */
int child_spawn(const struct child_plan *plan, struct error *err);

/* Accepts -1. */
void child_kill(int pidfd);

/* Blocks until the process has ended, or for `timeout_ms`. Accepts -1. */
bool child_await(int pidfd, int timeout_ms);

/* Makes this process adopt orphans, such as a jail's init. Then call child_reap on SIGCHLD. */
bool child_become_subreaper(struct error *err);
void child_reap(void);
