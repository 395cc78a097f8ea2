#pragma once

#include "kernel-shim/threads/threads.h"

/* Does what `if (fork() > 0) _exit(0)` would, for a process with one thread, but the child takes
 * over its parent's memory. So no page table is copied or freed, and no page is copied again at
 * its next write. It returns in the child, once the parent has let go of the memory.
 *
 * It runs the hooks of `python`, unless that is NULL, and no pthread_atfork handler. Returns -1,
 * with errno, in the caller if it fails: with ENOTSUP on another C library or processor. */
int threads_become_child(const struct threads_python *python);
