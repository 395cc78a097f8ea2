#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"
#include "sessions/executions/options.h"
#include "sessions/executions/status.h"
#include "sessions/notebook/notebook.h"
#include "sessions/outputs/recording.h"
#include "sessions/policy/limits.h"
#include "sessions/store/record.h"

/* Which of its kernel queue's lists an execution is on. */
enum execution_place {
    PLACE_NONE,
    PLACE_HELD,
    PLACE_WAITING,
    PLACE_SENT,
    PLACE_WITHDRAWN,
};

/* An execution while it is in memory: what the kernel has said of it so far, and its row in the
 * store. Only the runner and its kernel queues use this; history.h reads what it writes. */
struct execution {
    TAILQ_ENTRY(execution) entry;
    struct kernel_queue *queue;
    enum execution_place place;
    enum execution_status status;
    uint64_t order; /* in which the session's executions joined its queue */
    int64_t key;
    struct uuid id;
    uint64_t message_key;
    struct recording recording;
    bool is_dirty;       /* the row is behind */
    bool is_held;        /* an inherited shim has reported it */
    int64_t retry_at_ms; /* 0 unless the latest save failed */
    size_t code_bytes;
    uint64_t last_event; /* the shim's number for the latest message that it has taken */

    /* How to run it. `request` is NULL for a Jupyter client's, and once it has been sent. */
    struct message *request;
    struct execution_options options;
    size_t inputs_used;
    bool is_ours;
    struct uuid seed; /* to restore from, once there is one */

    /* For the next gateway, should this one end in the midst of work on many executions. */
    bool is_tentative;      /* the rest of its batch may never have been stored */
    bool withdraws_earlier; /* it is to be aborted, with all that wait before it */

    /* What has happened. */
    int64_t started_us;
    int64_t duration_us;
    size_t answer_bytes;
    int64_t count;               /* -1 until the kernel gives one */
    enum execution_status reply; /* QUEUED until one has come */
    unsigned interrupts_at_start;
    bool is_idle;
    bool has_input_echo;
    bool timed_out;
    bool is_cancelled;
    bool lacked_input;
    bool asked_password;
    bool state_lost;
    bool is_restored;
    bool is_undone; /* its kernel is being restarted */
    bool may_be_table;
    bool files_truncated;
    struct widgets *widgets;
    char *changed_kernel; /* to name in the state log, until that is written; or NULL */
    int64_t failed_line;  /* for the same */
    struct buffer error;  /* these three are JSON, or empty */
    struct buffer files;
    struct buffer table;

    /* While a shim replays its events: see recovery.h. */
    uint64_t recorded_event; /* `last_event` as the store had it */
    struct message *prompt;  /* the latest, which may still want its answer */

    LIST_HEAD(, watcher) watchers;
};

struct execution_origin {
    const struct record *session;
    const struct limits *limits;
    struct bytes code;
    const char *kernel;      /* as the API names it */
    const char *cell_kernel; /* the same, or NULL if it is the notebook's own */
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
    "coalesce(execution_count, -1), state_lost, progress"
enum {
    EXECUTION_COLUMN_COUNT = 11
};

struct execution *execution_load(const struct rows *row, const struct record *session,
                                 const struct limits *limits);

void execution_free(struct execution *execution);

/* Takes note of a message that it caused. */
void execution_follow(struct execution *execution, struct message *message);

/* Keeps a Jupyter client's input_reply for a replay, unless the cell has asked for a password. */
void execution_note_answer(struct execution *execution, const struct message *reply);

void execution_set_error(struct execution *execution, const char *ename, const char *format, ...)
    PRINTF_LIKE(3);

/* Settles the status, once the reply and the idle status have both come. */
void execution_judge(struct execution *execution, bool was_interrupted);

/* Writes the row and the pending output in one step. On a full disk the output is kept for the
 * next try, up to a limit. */
bool execution_save(struct execution *execution, struct store *store, struct error *err);

/* Whether it has anything to save, and has not just failed to. */
bool execution_is_due(const struct execution *execution);
