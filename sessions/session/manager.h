#pragma once

#include "sessions/policy/public.h"
#include "sessions/sandbox/public.h"
#include "sessions/session/events.h"
#include "sessions/session/meters.h"
#include "sessions/session/retention.h"
#include "sessions/session/session.h"
#include "sessions/session/teardown.h"

/* All the sessions of one gateway. It reaps every child of the process, so have only one. */
struct manager;
struct command_table;

struct manager_options {
    const char *state_dir;
    const char *cache_dir; /* for environments; NULL for cache/server in the state directory */
    int64_t cache_mb;
    const struct profiles *profiles;   /* must outlive it, or manager_take_profiles */
    const struct string_list *secrets; /* files that no jail may hold, beside the state */
    struct host_ids host_ids;
    struct limiter_options limiter;
    int64_t max_sessions;
    int64_t max_memory_mb; /* over all sessions' limits; 0 for no cap */
    int64_t max_starting;
    int64_t max_waiting; /* for each token */
    double start_timeout_s;
    double save_timeout_s;
    int64_t max_snapshots;
    int64_t max_snapshots_mb;
    struct retention_limits retention;
    bool cull_connected;
    bool may_overlay; /* see workspace/overlays.h. No thread may have started, and adoption_run must
                         follow */
    bool is_brief;    /* it will start about one kernel, so it makes no templates and no spares */
};

struct manager *manager_new(struct event_base *loop, const struct manager_options *options,
                            struct error *err);

/* No session may be left; see manager_shut_down. Waits for their files to be removed. */
void manager_free(struct manager *manager);

struct session_request {
    struct profile *profile;
    json_t *limits;      /* changes to the profile's; may be NULL */
    struct owner *owner; /* NULL for local commands, which act as the admin */
    json_t *network;     /* {"allow": [...]} in place of the profile's; may be NULL */

    /* Each of these may be NULL. */
    const char *kernel;    /* the kernelspec for code that names none */
    const char *workspace; /* the name of one that outlives the session */
    json_t *env;           /* an object of strings, for everything that runs in it */
    json_t *secrets;       /* see protocol/egress/secrets.h. A fork has its parent's */
    json_t *metadata;
    json_t *volumes; /* see volumes.h */
    struct idempotency idempotency;
    bool keeps_tmp; /* through sleep, and in forks and snapshots: see scratch.h */

    /* Until session_confirm, the next gateway would delete it: no client has heard of it. */
    bool is_provisional;

    /* A folder from session_files_save, whose files it starts with; or NULL. It must stay until a
     * kernel is ready. */
    const char *files_from;

    /* For a fork. With `is_nested`, its jail is built within the parent's. */
    struct session *parent;
    bool is_nested;
};

/* Fails as manager_create_session would for the request's limits and the caps. */
bool manager_would_admit(const struct manager *manager, const struct session_request *request,
                         struct error *err);

/* Begins to fill the pool for a profile. `spec_name` is as for catalog_default. */
void manager_warm_up(struct manager *manager, struct profile *profile, const char *spec_name);

/* A new array of the pool's stocks, as /v1/pools shows them. */
json_t *manager_describe_pools(const struct manager *manager);

/* A session with no kernels yet. */
struct session *manager_create_session(struct manager *manager,
                                       const struct session_request *request, struct error *err);

/* Whether a session is going to sleep, or has stopped and its last jail has yet to be cleared. */
bool manager_is_stopping(const struct manager *manager, const char *id);

/* `done` runs, from the loop, when the last of the session's processes has gone. Returns false,
 * and does not wait, if that is so already or the session is not ending. */
bool manager_await_end(struct manager *manager, const char *id, struct end_wait *wait);

/* Runs a stopped session again, with its files and notebook and no kernels yet. `caller` may see
 * it, and `profiles` are the present ones. */
struct session *manager_resume_session(struct manager *manager, const struct record *record,
                                       struct owner *caller, const struct profiles *profiles,
                                       struct error *err);

/* Deletes a session, running or stopped, with its record and its own workspace. */
bool manager_delete_session(struct manager *manager, const struct record *record, const char *why,
                            struct error *err);

/* How many sessions, running or ending, have the owner's named workspace. */
size_t manager_count_users(const struct manager *manager, const char *owner, const char *name);

struct workspaces *manager_workspaces(const struct manager *manager);
struct importer *manager_importer(const struct manager *manager);

/* The commands of a session, running or stopped. Good until the caller returns to the loop. */
struct command_table *manager_commands(struct manager *manager, const struct record *record,
                                       struct error *err);

/* Until session_observer_remove, which must come before manager_free. */
void manager_observe(struct manager *manager, struct session_observer *observer);

/* `on_kernel` runs for each new kernel, whichever front asked for it. */
void manager_announce_kernels(struct manager *manager,
                              void (*on_kernel)(struct kernel *kernel, void *context),
                              void *context);

struct store *manager_store(const struct manager *manager);
const struct state_dir *manager_state_dir(const struct manager *manager);

/* NULL if there is none. It may be ending, and anyone's: see owner_may_see. */
struct session *manager_find_session(const struct manager *manager, const char *id);

/* The running sessions, oldest first. Some may be ending. */
size_t manager_session_count(const struct manager *manager);

/* The one after `session`, or the first if that is NULL; NULL after the last. */
struct session *manager_next_session(const struct manager *manager, const struct session *session);

/* Whether it has room for the smallest of sessions, and if not, why. */
bool manager_is_ready(const struct manager *manager, struct error *err);

/* What must stay free on the state directory's disk. */
int64_t manager_reserve_bytes(const struct manager *manager);

const struct meters *manager_meters(const struct manager *manager);

/* For a new config. The first fails if a jail, new or running, would hold one of the secrets, new
 * or old. Sessions that are running keep the profile that they started with. */
bool manager_check_profiles(const struct manager *manager, const struct profiles *profiles,
                            const struct string_list *secrets, struct error *err);
void manager_take_profiles(struct manager *manager, const struct profiles *profiles,
                           const struct string_list *secrets);

/* While draining, it refuses to start sessions, and to run stopped ones again. */
void manager_set_draining(struct manager *manager, bool is_draining);
bool manager_is_draining(const struct manager *manager);

/* Ends every session, asleep if it `saves`, and refuses new ones. `done` runs when the last has
 * gone, which may be before this returns. */
void manager_shut_down(struct manager *manager, bool saves, void (*done)(void *context),
                       void *context);
bool manager_is_shutting_down(const struct manager *manager);
