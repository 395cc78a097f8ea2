#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "kernel-shim/confine/identity.h"

/* Under AddressSanitizer a self-sandbox has no memory cap and no leak check. */
#if defined(__SANITIZE_ADDRESS__)
#define BUILT_WITH_ASAN 1
#elif defined(__has_feature)
#define BUILT_WITH_ASAN __has_feature(address_sanitizer)
#else
#define BUILT_WITH_ASAN 0
#endif

enum self_sandbox_network {
    SELF_SANDBOX_NEW_NETWORK,  /* loopback alone, which the session's jails will share */
    SELF_SANDBOX_HOST_NETWORK, /* TCP and UDP as the host has them */
};

struct self_sandbox {
    uid_t host_id;           /* as in struct jail_plan */
    size_t max_memory_bytes; /* private writable memory, thread stacks included; 0 is no limit */
    enum self_sandbox_network network;
    const struct nest *nest; /* for its user namespace, or NULL */

    /* Optional. Runs in the new namespaces, while the host's files can still be opened. */
    void (*open_files)(void *context);
    void *context;
};

/* Confines a process that is about to read from a jail. Call it once, with one thread; exit if it
 * fails.
 *
 * Afterwards the process is in a new user namespace. It has no files, no capabilities and no way
 * to signal or trace another process. It can still start threads, use the descriptors that it
 * holds or is sent, make pipes and socket pairs, and open internet sockets on its network. */
bool self_sandbox_enter(const struct self_sandbox *self_sandbox, struct error *err);
