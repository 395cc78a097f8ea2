#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A fork that keeps a process's native threads. This is a shared library, which a Python kernel
 * loads: see kernel-shim/python/site/cellblock_seed/threads.py. It needs glibc 2.35.
 *
 * Each thread is parked in a signal handler, which leaves its registers on its own stack. The child
 * has those stacks, and a new thread that is started on one returns from the handler. fork() would
 * hand the stacks to the next pthread_create, and tell libraries that their threads are gone, so
 * these forks are _Fork(), which runs no pthread_atfork handler. */

/* The interpreter's functions. */
struct threads_python {
    void *(*this_thread_state)(void);
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
};

/* As fork(). The child keeps every thread, parked, but for Python's and those that are `unwanted`.
 * Fails with ETIMEDOUT if one stays inside the C library, and with ENOTSUP on another C library or
 * processor. */
pid_t threads_fork(const struct threads_python *python, const pid_t *unwanted, size_t count);

/* The rest are for that child and its descendants. */

/* `tid` is the thread's number in the parent. */
bool threads_is_kept(pid_t tid);

/* As fork(), and the child has the parked threads too. */
pid_t threads_fork_parked(const struct threads_python *python);

/* Lets the parked threads go on in this process. Returns -1, with errno, if one could not. */
int threads_revive(void);
