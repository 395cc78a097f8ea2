#pragma once

#include "protocol/base/id_index.h"
#include "sessions/policy/context.h"
#include "sessions/session/session_internal.h"

/* What the files session*.c and adoption/ share. A spare has no owner, no runner and no
 * stored record until session_open. */
struct session {
    struct services *services;
    TAILQ_ENTRY(session) entry; /* these two are the manager's */
    struct id_entry by_id;
    struct part_context context;
    struct record record;
    struct owner *owner;
    struct profile *profile;
    struct limits limits;
    struct session_keeper keeper;

    struct runner *runner;
    struct sandbox *sandbox;
    struct command_table *table;
    struct kernel_set *kernels;
    struct checkpoints *checkpoints;
    struct uuid loose_seed; /* see session_note_loose_seed */

    struct timer *timer;     /* frees it */
    struct idle_watch *idle; /* from session_open until it is ending */
    size_t holders;
    bool ending;
    bool is_deleted;
    bool is_kept_for_files; /* see session_end_keeping_files */
    bool is_provisional;    /* see session_confirm */
    bool is_inherited;      /* and its shim has yet to report */
    bool is_unnoted;        /* the latest session_note failed */
};

/* Ends it once it has been idle for idle_s. */
void session_watch_idleness(struct session *session);

/* Frees an ending session, from the loop, once it has no kernels. */
void session_free_when_empty(struct session *session);

extern const struct kernel_set_handlers session_kernel_handlers;
