#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "kernel-shim/confine/identity.h"

/* Under AddressSanitizer a bulkhead has no memory cap and no leak check. */
#if defined(__SANITIZE_ADDRESS__)
#define BUILT_WITH_ASAN 1
#elif defined(__has_feature)
#define BUILT_WITH_ASAN __has_feature(address_sanitizer)
#else
#define BUILT_WITH_ASAN 0
#endif

enum bulkhead_network {
    BULKHEAD_NEW_NETWORK,  /* loopback alone, which the session's jails will share */
    BULKHEAD_HOST_NETWORK, /* TCP and UDP as the host has them */
};

struct bulkhead {
    uid_t host_id;           /* as in struct jail_plan */
    size_t max_memory_bytes; /* private writable memory, thread stacks included; 0 is no limit */
    enum bulkhead_network network;
    const struct nest *nest; /* for its user namespace, or NULL */
};

/* Confines a process that is about to read from a jail. Call it once, with one thread; exit if it
 * fails.
 *
 * Afterwards the process is in a new user namespace. It has no files, no capabilities and no way
 * to signal or trace another process. It can still start threads, use the descriptors that it
 * holds or is sent, make pipes and socket pairs, and open internet sockets on its network. */
bool bulkhead_enter(const struct bulkhead *bulkhead, struct error *err);
