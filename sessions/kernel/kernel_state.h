#pragma once

#include "sessions/kernel/activity.h"
#include "sessions/kernel/inflight.h"
#include "sessions/kernel/internal_requests.h"
#include "sessions/kernel/kernel_set.h"
#include "sessions/kernel/starter.h"

/* What the files of this folder share. */

enum phase {
    PHASE_RECOVERING, /* hearing what happened under an earlier gateway, and since */
    PHASE_PREPARING,  /* waiting for its turn, and for the jail */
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
    struct kernel_set *set;
    char *id;
    uint32_t number;
    struct kernelspec *spec;
    struct launch launch;
    struct observers observers;
    struct internal_requests internal_requests;

    enum phase phase;
    enum goal goal;
    struct starter starter;
    struct message
        *info;       /* its first kernel_info_reply, for the session that claims it as a spare */
    bool is_claimed; /* and that has yet to be told */
    bool has_run;    /* it has been ready at least once */
    bool has_state;  /* see kernel_may_have_state */
    struct timer *timer;
    int64_t ready_at_ms;
    unsigned crashes;
    enum control_kernel_state reported; /* while it is being recovered */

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

struct kernel_set {
    const struct part_context *part;
    struct sandbox *sandbox;
    const struct kernel_startup *startup;
    const struct kernel_set_handlers *handlers;
    void *context;

    struct kernel *kernels[CONTROL_MAX_KERNELS];
    size_t count;
    struct kernel *spare; /* started ahead of time, and not yet among them */
    uint32_t last_number;
};

void kernel_set_remove(struct kernel_set *set, const struct kernel *kernel);

/* Each takes over `spec` and what is in `launch`. The first starts the kernel; for the second, see
 * kernel_set_recover. */
struct kernel *kernel_new(struct kernel_set *set, const char *id, uint32_t number,
                          struct kernelspec *spec, struct launch *launch);
struct kernel *kernel_recover(struct kernel_set *set, const char *id, uint32_t number,
                              struct kernelspec *spec, struct launch *launch);

/* Makes a spare the session's own, with what is in `launch` for its restarts. Its observers hear of
 * its start as if that were still to come. */
void kernel_claim_spare(struct kernel *kernel, struct launch *launch);

/* As kernel_stop, but the process is killed. */
void kernel_discard(struct kernel *kernel);

/* Returns false if the event breaks the protocol. */
bool kernel_take_event(struct kernel *kernel, const struct frame *event, struct error *err);

void kernel_lose_sandbox(struct kernel *kernel, const struct death *cause);

/* Sets `death_untold`, which is stored for the next gateway. */
void kernel_note_death_untold(struct kernel *kernel, bool is_untold);
