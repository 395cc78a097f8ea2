#pragma once

#include <sys/queue.h>

#include "sessions/policy/public.h"
#include "sessions/sandbox/egress/network.h"
#include "sessions/sandbox/host.h"
#include "sessions/sandbox/limits/limiter.h"
#include "sessions/sandbox/remains.h"
#include "sessions/sandbox/shim.h"
#include "sessions/sandbox/stored.h"
#include "sessions/workspace/public.h"

/* Where a session's code runs. It lasts as long as the session, and owns its limiter, its network,
 * its shim and its jail. The shim and the jail are made when first needed, and again if they end.
 * The jail is built with the installation of the kernel that needs it, and those of other kernels
 * are attached afterwards. backend.h holds what depends on the kind of jail. */
struct sandbox;

struct sandbox_plan {
    const char *workspace;               /* on the host */
    const json_t *volumes;               /* as for named_add_volumes; or NULL */
    struct egress_rules *allow;          /* what is in it is taken over */
    json_t *secrets;                     /* see egress/sealed_secrets.h; or NULL */
    json_t *gpus;                        /* see protocol/ipc/jail_gpus.h; or NULL */
    const struct sandbox *parent;        /* of a live fork, or NULL */
    const struct stored_sandbox *stored; /* by an earlier gateway, or NULL; see sandbox_adopt */
};

/* None may free the sandbox, and none runs during sandbox_new or after sandbox_end. */
struct sandbox_handlers {
    void (*on_event)(const struct frame *event, struct rights *rights, void *context);

    /* The shim has gone, and the jail with it. sandbox_start makes new ones. */
    void (*on_lost)(const char *why, void *context);

    bool (*save)(void *context); /* as in struct shim_handlers */

    /* sandbox_describe has news, of which the shim has yet to hear. */
    void (*on_change)(void *context);

    /* It was awake and is paused, or the reverse. */
    void (*on_pause)(bool is_paused, void *context);

    /* Its code has reached the network. */
    void (*on_use)(void *context);

    /* As in struct limiter_handlers. */
    void (*on_repeated_excess)(const char *why, void *context);
    size_t (*count_programs)(void *context);
};

/* Only a live fork's shim starts at once. */
struct sandbox *sandbox_new(struct sandbox_host *host, const struct part_context *part,
                            const struct sandbox_plan *plan,
                            const struct sandbox_handlers *handlers, void *context);

/* Its session has an owner now, whose caps its memory counts towards while forks outlive it. */
void sandbox_assign(struct sandbox *sandbox);

/* Kills everything, drops preparations without calling them, and has the cleaner clear after it,
 * the workspace too if it `is_deleted`. The caller frees the result. From then on it cannot
 * start, be paused or be described. */
struct remains *sandbox_end(struct sandbox *sandbox, bool is_deleted);

/* Only after sandbox_end. */
void sandbox_free(struct sandbox *sandbox);

/* Starts a shim if there is none. */
bool sandbox_start(struct sandbox *sandbox, struct error *err);

/* Kills the shim and the jail, drops preparations without calling them, and calls on_lost. */
void sandbox_drop(struct sandbox *sandbox, const char *why);

/* NULL while there is none. */
struct shim *sandbox_shim(const struct sandbox *sandbox);

struct limiter *sandbox_limiter(const struct sandbox *sandbox);
struct network *sandbox_network(const struct sandbox *sandbox);

/* Whether it is built, and has not ended. */
bool sandbox_has_jail(const struct sandbox *sandbox);

/* An adopted session's may differ from what its profile now says. */
const struct jail_plan *sandbox_jail(const struct sandbox *sandbox);

/* Sets the variables that its GPUs and its secrets call for. */
void sandbox_set_variables(const struct sandbox *sandbox, struct string_list *env);

/* How many live forks lead to it. */
int sandbox_fork_depth(const struct sandbox *sandbox);

/* `done` may be NULL; otherwise it always runs, from the loop. */
void sandbox_set_paused(struct sandbox *sandbox, bool paused, void (*done)(void *context),
                        void *context);
bool sandbox_is_paused(const struct sandbox *sandbox);

/* Fails with ERROR_CONFLICT while it is paused. */
bool sandbox_check_awake(const struct sandbox *sandbox, struct error *err);

/* Resumes it if it is paused: a kernel can neither start nor stop otherwise. */
void sandbox_wake(struct sandbox *sandbox);

/* Returns one end of a new seed socket, or -1. Adds to `rights` the other end, and then, unless
 * `sandbox` is NULL, what a seed's child needs to join its jail. The caller closes them, whatever
 * the result. */
int sandbox_make_seed_socket(struct sandbox *sandbox, struct rights *rights, struct error *err);

/* Has a template fork a kernel into the running jail, and returns its seed socket. Otherwise -1:
 * either `wait` is now waiting, or `err` says why the kernel must start cold. */
int sandbox_order_from_template(struct sandbox *sandbox, const struct launch *launch,
                                struct template_wait *wait, struct error *err);

/* Adds to `object` what stored_sandbox_read reads. False if the next gateway could not use it. */
bool sandbox_describe(const struct sandbox *sandbox, json_t *object);

/* Tells the shim, once, how long to wait for the next gateway. A shim may outlast this gateway only
 * once the next could find it, so call this after its description is stored. */
void sandbox_let_linger(struct sandbox *sandbox, int64_t linger_ms);

/* Takes over the processes of an earlier gateway in place of new ones. Once the shim has reported,
 * the second makes the jail as paused, or not, as it was stored. */
bool sandbox_adopt(struct sandbox *sandbox, const struct sandbox_marks *marks, struct error *err);
void sandbox_restore_pause(struct sandbox *sandbox);

/* Keeps the next jail from being built until its files are there. `fetch` runs once one is wanted
 * and the limits are in place, and is answered with sandbox_take_files. After a failure, which
 * goes to the first preparation, it runs again for the next. */
void sandbox_await_files(struct sandbox *sandbox, void (*fetch)(void *context), void *context);
void sandbox_take_files(struct sandbox *sandbox, const struct error *err);

/* A wish for a running jail that holds some mounts. It lives in whatever waits: set the first
 * four members, and zero the rest. */
struct preparation {
    const struct jail_mounts *mounts;
    void (*done)(const struct error *err, void *context); /* `err` is NULL on success */
    void *context;
    bool is_early; /* the kernel's own is still to come, and need not repeat this one's work */
    bool is_refit;
    bool unseals;
    TAILQ_ENTRY(preparation) entry;
    struct sandbox *sandbox; /* while it waits */
};

/* The sandbox must have started. `done` runs from the loop, and may drop it. */
void sandbox_prepare(struct sandbox *sandbox, struct preparation *preparation);

/* Has the jail follow its limiter's present limits. `preparation` needs no mounts. With no jail it
 * succeeds, since the next is built with them. Cancel it before the sandbox is freed. */
void sandbox_refit(struct sandbox *sandbox, struct preparation *preparation);

/* Has the jail, which is built if need be, lay a private, writable layer over its system, and offer
 * a `sudo` that feigns root. Both last as long as that jail. `preparation` needs no mounts. */
bool sandbox_unseal(struct sandbox *sandbox, struct preparation *preparation, struct error *err);
bool sandbox_is_unsealed(const struct sandbox *sandbox);

/* That of its present jail, if it has one. */
struct system_access sandbox_system(const struct sandbox *sandbox);

/* Tells the shim the session's present output_bytes. */
void sandbox_limit_output(struct sandbox *sandbox);

/* After adoption: takes back whatever the last gateway had changed, but not yet stored. */
void sandbox_restore_limits(struct sandbox *sandbox);

/* Accepts one that is not waiting. */
void sandbox_cancel(struct preparation *preparation);
