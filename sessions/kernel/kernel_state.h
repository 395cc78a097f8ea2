#pragma once

#include "sessions/kernel/activity.h"
#include "sessions/kernel/inflight.h"
#include "sessions/kernel/internal_requests.h"
#include "sessions/kernel/kernel.h"
#include "sessions/kernel/starter.h"

/* What kernel.c and kernel_facts.c share. */

enum phase {
    PHASE_INHERITED, /* hearing what happened under an earlier gateway, and since */
    PHASE_PREPARING, /* waiting for its turn, and for the jail */
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_STOPPING, /* waiting for EVENT_KERNEL_ENDED, and then for `goal` */
    PHASE_DEAD,
    PHASE_GONE, /* waiting to be freed */
};

enum goal {
    GOAL_RUN,
    GOAL_DIE,
    GOAL_LEAVE,
};

struct kernel {
    struct session *session;
    struct services *services;
    char *id;
    uint32_t number;
    struct kernelspec *spec;
    struct launch launch;
    struct observers observers;
    struct internal_requests internal_requests;

    enum phase phase;
    enum goal goal;
    struct starter starter;
    struct message *info; /* its first kernel_info_reply, until it is adopted or restarts */
    bool is_claimed;      /* and that has yet to be told */
    struct timer *timer;
    bool has_run; /* it has been ready at least once */
    int64_t ready_at_ms;
    unsigned crashes;
    enum control_kernel_state reported; /* while it is inherited */

    struct death death;
    bool is_dying;     /* `death` explains the requests now being abandoned */
    bool death_untold; /* no client has been shown `death` yet */

    struct author author;
    struct activity activity;
    struct inflight inflight;
    int64_t last_activity_us;
    unsigned interrupts;
    int64_t lead_in_ends_ms; /* of the latest cell, until a cell is answered */
    struct timer *late_interrupt;
    bool is_abandoning;
    bool silent;
};
