#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "protocol/base/error.h"

/* Turns the calling process into a session's bulkhead. Call it once, with one thread, before
 * reading anything from a jail; exit if it fails.
 *
 * Afterwards the process is in new user and network namespaces, with loopback up, which the
 * session's jails will share. It has no files, no capabilities and no way to signal or trace
 * another process. It can still start threads, use the descriptors that it holds or is sent, make
 * pipes and socket pairs, and open TCP connections on that loopback.
 *
 * `host_id` is as in struct jail_plan. `max_memory_bytes` caps its private writable memory. */
bool bulkhead_enter(uid_t host_id, size_t max_memory_bytes, struct error *err);
