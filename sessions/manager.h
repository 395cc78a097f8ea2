#pragma once

#include "sessions/budget/budgets.h"
#include "sessions/host_ids.h"
#include "sessions/owner.h"
#include "sessions/session.h"

/* All the sessions of one gateway. It reaps every child of the process, so have only one. */
struct manager;

struct manager_options {
    const char *state_dir;
    const struct profiles *profiles;   /* checked here, not kept */
    const struct string_list *secrets; /* files that no jail may hold, beside the state */
    struct host_ids host_ids;
    struct budget_options budget;
    int64_t max_sessions;
    int64_t max_memory_mb; /* over all sessions' limits; 0 for no cap */
    int64_t max_starting;
    int64_t max_waiting;
    double start_timeout_s;
    bool cull_connected;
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
};

/* A session with no kernels yet. */
struct session *manager_create_session(struct manager *manager,
                                       const struct session_request *request, struct error *err);

/* NULL if there is none. It may be ending, and anyone's: see owner_may_see. */
struct session *manager_find_session(const struct manager *manager, const char *id);

/* Ends every session and refuses new ones. `done` runs when the last has gone, which may be
 * before this returns. */
void manager_shut_down(struct manager *manager, void (*done)(void *context), void *context);
