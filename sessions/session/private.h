#pragma once

#include "protocol/base/id_index.h"
#include "sessions/commands/public.h"
#include "sessions/environment/public.h"
#include "sessions/executions/public.h"
#include "sessions/notebook/public.h"
#include "sessions/sandbox/public.h"
#include "sessions/session/amendment.h"
#include "sessions/session/archive.h"
#include "sessions/session/fork/checkpoint.h"
#include "sessions/session/manager.h"
#include "sessions/session/own_files.h"
#include "sessions/session/sleep/losses.h"
#include "sessions/session/sleep/room.h"
#include "sessions/session/sleep/saved.h"
#include "sessions/session/sleep/sleep.h"
#include "sessions/session/sleep/waking.h"
#include "sessions/session/snapshot/snapshots.h"
#include "sessions/session/state.h"
#include "sessions/workspace/public.h"

/* What the files of this folder share. Nothing outside it includes this. */

struct manager {
    struct event_base *loop;
    struct state_dir *state;
    struct store *store;

    /* What the parts of all sessions share. Each part is given only what it needs. */
    struct sandbox_host sandboxes;
    struct kernel_startup startup;
    struct command_tables command_tables;
    struct pending_writes *pending_writes;
    struct change_hub *changes;
    struct workspaces *workspaces;
    struct importer *importer;
    struct environments *environments;
    const struct profiles *profiles; /* the present ones */
    struct workers *copiers;         /* of files, for forks and checkpoints */
    struct sharing sharing;

    /* A session is in each of these four in turn. */
    struct pool *pool;
    TAILQ_HEAD(, session) sessions; /* oldest first */
    struct teardowns *teardowns;
    struct archive *archive;

    struct id_index by_id; /* of `sessions` */
    struct meters meters;
    struct session_observers observers;
    void (*on_kernel)(struct kernel *kernel, void *context); /* see manager_announce_kernels */
    void *on_kernel_context;

    struct string_list secrets; /* real paths that no jail may hold */
    int64_t max_sessions;
    int64_t max_memory_mb; /* 0 for no cap */
    struct uuid boot;      /* Linux's id for it; empty unless sessions are stored for adoption */
    int64_t linger_ms;     /* how long they wait for the next gateway */
    bool cull_connected;
    bool is_brief; /* see struct manager_options */
    bool is_draining;
    double save_timeout_s;
    struct sleeps sleeps; /* that are saving, or waiting for a turn to */
    bool may_have_overstayers;
    int64_t max_snapshots;    /* these two are for each token */
    int64_t max_snapshots_mb; /* 0 for no limit */
    struct snapshot_uses snapshot_uses;

    struct watch *reaper;
    struct timer *trim; /* gives memory back once there has been no session for a moment */
    void (*on_shut_down)(void *context);
    void *context;
};

struct session {
    struct manager *manager;
    TAILQ_ENTRY(session) entry;
    struct id_entry by_id;

    enum session_state state;
    enum teardown_fate fate; /* once it has ended */
    char *deferred_end;      /* why it must end once it is recovered, or NULL */
    bool is_provisional;     /* see session_confirm */
    bool needs_saving;       /* the latest stored_session_save failed */

    struct part_context context;
    struct record record;
    struct owner *owner;
    struct profile *profile;
    struct limits limits;
    struct amendments amendments;
    int64_t claimed_memory_mb; /* the limit that the first of those is about to give it */

    struct sandbox *sandbox;
    struct kernel_set *kernels;
    struct command_table *commands;
    struct runner *runner;
    struct own_files *files;
    struct checkpoint_list checkpoints;
    struct uuid loose_seed; /* see stored_session_set_loose_seed */

    struct timer *free_timer; /* while it is ending */
    struct idle_watch *idle;  /* from session_open until it is ending */
    size_t holders;

    struct sleep *sleep; /* each of these two is NULL unless it is under way */
    struct waking *waking;
    struct dump *dump;   /* for a sleep or a snapshot */
    json_t *not_woken;   /* what the latest waking did not bring back */
    bool is_overstaying; /* see sleep/room.h */
    bool is_making_room;
};

/* False for a spare, and for one that is ending without ever having been given out. */
static inline bool session_has_record(const struct session *session)
{
    return session->record.key != 0;
}

/* create.c */

/* A spare. Of `record` it needs the id, and the owner and name of a named workspace. If it ends as
 * a spare, the workspace of that id goes with it. `stored` is NULL, except for adoption. */
struct session *session_new(struct manager *manager, const struct session_request *request,
                            const struct limits *limits, const struct record *record,
                            const struct stored_sandbox *stored, struct error *err);

/* Gives a spare to the request's owner, and takes over what is in `record`, which is stored.
 * `limits` may differ from the spare's only in time. The caller then has it enter its next state.
 */
void session_open(struct session *session, const struct session_request *request,
                  const struct limits *limits, struct record *record);

/* parts.c */

void session_make_parts(struct session *session, const struct sandbox_plan *plan);
void session_make_runner(struct session *session);

/* list.c */

void manager_add_session(struct manager *manager, struct session *session);
void manager_remove_session(struct manager *manager, struct session *session);

/* idleness.c */

/* Puts it to sleep once it has been idle for idle_s from now. */
void session_watch_idleness(struct session *session);

bool session_is_in_use(const struct session *session);

/* end.c */

/* As session_end, but it does not wait for a recovery. */
void session_end_now(struct session *session, const char *why);

/* Frees an ending session, from the loop, once it has no kernels. */
void session_free_when_empty(struct session *session);
