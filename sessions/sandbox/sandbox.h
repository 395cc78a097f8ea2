#pragma once

#include <sys/queue.h>

#include "protocol/ipc/jail_plan.h"
#include "sessions/sandbox/egress/network.h"
#include "sessions/sandbox/limits/limiter.h"
#include "sessions/sandbox/lineage.h"
#include "sessions/sandbox/mark.h"
#include "sessions/sandbox/shim.h"

/* A session's shim and jail. The jail is built when first needed, and again if it ends, with the
 * installation of the kernel that needs it. Those of other kernels are attached afterwards. */
struct sandbox;

struct sandbox_marks {
    struct mark shim;
    struct mark init;
    bool is_unused; /* the shim has never had a jail, so it has run nothing */
};

struct sandbox_plan {
    struct shim_plan shim;
    const struct jail_plan *jail;  /* must outlive the sandbox */
    struct limiter *limiter;       /* likewise */
    struct network *network;       /* likewise */
    const struct lineage *lineage; /* likewise */
    const struct sandbox *parent;  /* for its namespaces and its first jail to nest in, or NULL */

    /* NULL, or else the processes of an earlier gateway, to take over in place of new ones. */
    const struct sandbox_marks *inherited;
};

/* The first two may free the sandbox. */
struct sandbox_handlers {
    void (*on_event)(const struct frame *event, struct rights *rights, void *context);

    /* The shim has gone, and the jail with it. Free the sandbox. */
    void (*on_lost)(const char *why, void *context);

    bool (*save)(void *context); /* as in struct shim_handlers */

    /* There is a new jail, of which the shim has yet to hear. */
    void (*on_jail)(void *context);
};

struct sandbox *sandbox_new(struct event_base *loop, const struct sandbox_plan *plan,
                            const struct sandbox_handlers *handlers, void *context,
                            struct error *err);

/* Kills everything, and drops preparations without calling them. Returns a pidfd of the jail's
 * init, or -1: until that has ended, something may still be writing to the workspace. While the
 * session has forks, init is spared: it empties its own jail, and waits for theirs to end. */
int sandbox_free(struct sandbox *sandbox);

struct shim *sandbox_shim(struct sandbox *sandbox);

/* Borrowed. -1 for NULL, and unless this gateway built the jail. */
int sandbox_supervisor_pidfd(const struct sandbox *sandbox);

/* Whether a fork's can nest in it now. False for NULL. */
bool sandbox_has_jail(const struct sandbox *sandbox);

struct sandbox_marks sandbox_marks(const struct sandbox *sandbox);

/* Returns one end of a new seed socket, or -1. Adds to `rights` the other end, and then, unless
 * `sandbox` is NULL, what a seed's child needs to join its jail. The caller closes them, whatever
 * the result.
 */
int sandbox_make_seed_socket(struct sandbox *sandbox, struct rights *rights, struct error *err);

/* A wish for a running jail that holds some mounts. It lives in whatever waits: set the first
 * three members, and zero the rest. */
struct preparation {
    const struct jail_mounts *mounts;
    void (*done)(const struct error *err, void *context); /* `err` is NULL on success */
    void *context;
    TAILQ_ENTRY(preparation) entry;
    struct sandbox *sandbox; /* while it waits */
};

/* `done` runs from the loop, and may free the sandbox. */
void sandbox_prepare(struct sandbox *sandbox, struct preparation *preparation);

/* Accepts one that is not waiting. */
void sandbox_cancel(struct preparation *preparation);
