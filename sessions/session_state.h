#pragma once

#include "sessions/session_internal.h"

/* What session.c and session_kernels.c share. A spare has no owner, no runner and no stored record
 * until session_open. */
struct session {
    struct services *services;
    struct record record;
    struct owner *owner;
    struct profile *profile;
    struct limits limits;
    struct session_keeper keeper;

    struct jail_plan jail;
    struct budget *budget;
    struct runner *runner;
    struct network *network;
    struct sandbox *sandbox;
    struct roster *roster;
    struct kernel *kernels[CONTROL_MAX_KERNELS];
    size_t kernel_count;
    struct kernel *spare; /* started ahead of time, and not yet among them */
    uint32_t last_kernel_number;
    struct checkpoints *checkpoints;
    struct lineage *lineage;
    int fork_depth;

    struct timer *timer; /* for idleness, and at the end for freeing */
    int64_t active_at_ms;
    size_t holders;
    bool is_paused;
    bool ending;
    bool is_deleted;
};

/* Frees an ending session, from the loop, once it has no kernels. */
void session_free_when_empty(struct session *session);
