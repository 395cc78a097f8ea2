#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"
#include "sessions/executions/options.h"
#include "sessions/executions/state.h"
#include "sessions/executions/status.h"
#include "sessions/notebook/public.h"
#include "sessions/outputs/public.h"
#include "sessions/policy/public.h"
#include "sessions/store/public.h"

/* Why an execution was interrupted, other than at someone's wish. A later one outranks an earlier.
 */
enum execution_cause {
    CAUSE_NONE,
    CAUSE_NO_INPUT,
    CAUSE_TIMEOUT,
};

/* What has become of the kernel's variables. */
enum execution_variables {
    VARIABLES_KEPT,
    VARIABLES_DROPPED, /* a user has asked for a restart */
    VARIABLES_LOST,
    VARIABLES_RESTORED,
};

/* For the next gateway, should this one end in the midst of work on many executions. */
enum execution_after_crash {
    AFTER_CRASH_CARRY_ON,
    AFTER_CRASH_ABORT_BATCH,   /* the rest of its batch may never have been stored */
    AFTER_CRASH_ABORT_EARLIER, /* it is to be aborted, with all that wait before it */
};

/* What has happened so far. */
struct execution_result {
    enum execution_status status; /* once it has finished */
    enum execution_status reply;  /* EXECUTION_QUEUED until one has come */
    enum execution_cause cause;
    enum execution_variables variables;
    int64_t started_us; /* 0 until the kernel says that it is busy */
    int64_t duration_us;
    int64_t count; /* -1 until the kernel gives one */
    bool has_input_echo;
    bool asked_password;
    bool may_be_table;
    bool files_truncated;
    struct buffer error; /* these three are JSON, or empty */
    struct buffer files;
    struct buffer table;
    char *changed_kernel; /* to name in the state log, until that is written; or NULL */
    int64_t failed_line;  /* for the same */
};

/* An execution while it is in memory, and its row in the store. Only this folder uses it; history.h
 * reads what it writes. */
struct execution {
    TAILQ_ENTRY(execution) entry;
    struct kernel_queue *queue;
    enum execution_state state;
    uint64_t order; /* in which the session's executions joined its queue */
    int64_t key;
    struct uuid id;
    uint64_t message_key;
    size_t code_bytes;
    LIST_HEAD(, watcher) watchers;

    struct execution_options options;
    bool is_ours;            /* and not a Jupyter client's */
    struct message *request; /* of ours, until it is sent */
    struct uuid seed;        /* to restore from, once there is one */
    bool is_cancelled;       /* it is to be stopped as soon as it can be */
    unsigned interrupts_at_start;
    size_t inputs_used;
    size_t answer_bytes;
    struct host_calls *calls; /* while it runs, if it has been offered functions */

    struct execution_result result;
    struct recording recording;
    struct widgets *widgets;

    bool is_dirty;       /* the row is behind */
    int64_t retry_at_ms; /* 0 unless the latest save failed */
    uint64_t last_event; /* the shim's number for the latest message that it has taken */
    enum execution_after_crash after_crash;

    /* While a shim replays its events: see recovery.h. */
    struct {
        uint64_t recorded_event; /* `last_event` as the store had it */
        struct message *prompt;  /* the latest, which may still want its answer */
        bool is_in_shim;         /* as the shim's report says */
    } recovery;
};

struct execution_origin {
    const struct record *session;
    const struct limits *limits;
    struct bytes code;
    const char *kernel;      /* as the API names it */
    const char *cell_kernel; /* the same, or NULL if it is the notebook's own */
    const char *sql;         /* see nbformat/sql_options.h */
    const char *cell_id;     /* NULL for a new cell */
    enum cell_tie tie;
    const char *plan; /* see plan.h; may be NULL */
    uint64_t message_key;
    struct idempotency idempotency;
};

/* Fails unless the session's record would have room for another execution after `count` more, with
 * that much code between them. */
bool execution_check_record(struct store *store, const struct record *session,
                            const struct limits *limits, size_t count, size_t code_bytes,
                            struct error *err);

/* Stores a queued execution, and ties its cell to it. */
struct execution *execution_create(struct store *store, struct uuid id,
                                   const struct execution_origin *origin, struct error *err);

/* Brings back the latest finished execution of that request, to take late output. NULL if there is
 * none. */
struct execution *execution_revive(struct store *store, const struct record *session,
                                   const struct limits *limits, uint64_t message_key);

/* The columns from which execution_load makes one, in a query of the caller's. */
#define EXECUTION_COLUMNS                                                                \
    "key, status, last_output, recorded_bytes, truncated, message_key, last_event, id, " \
    "coalesce(execution_count, -1), state_lost"
enum {
    EXECUTION_COLUMN_COUNT = 10
};

struct execution *execution_load(const struct rows *row, const struct record *session,
                                 const struct limits *limits);

void execution_free(struct execution *execution);

/* Writes the row and the pending output in one step. On a full disk the output is kept for the
 * next try, up to a limit. */
bool execution_save(struct execution *execution, struct store *store, struct error *err);

/* Whether it has anything to save, and has not just failed to. */
bool execution_is_due(const struct execution *execution);
