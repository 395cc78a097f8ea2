#pragma once

#include "sessions/executions/status.h"
#include "sessions/outputs/public.h"
#include "sessions/store/public.h"

/* Reads executions back from the store. It works as well for a session that has stopped. */

/* Each sets `*key`, or fails with ERROR_NOT_FOUND. */
bool history_find(struct store *store, const struct record *session, const char *id, int64_t *key,
                  struct error *err);
bool history_find_repeated(struct store *store, const struct record *session,
                           const struct idempotency *idempotency, int64_t *key, struct error *err);

/* The latest that a Jupyter request with this header began. */
bool history_find_request(struct store *store, const struct record *session, struct bytes header,
                          int64_t *key, struct error *err);

/* The keys of the session's oldest executions after the key `after`. `*count` is the room in `keys`
 * before the call, and how many there are after it. */
bool history_list(struct store *store, int64_t session_key, int64_t after, int64_t *keys,
                  size_t *count, struct error *err);

/* The same for its newest, newest first. */
bool history_list_latest(struct store *store, int64_t session_key, int64_t *keys, size_t *count,
                         struct error *err);

/* An execution in brief, by which a watcher tells what it has yet to read. */
struct timeline_entry {
    const char *id; /* these two last for one call */
    const char *status;
    int64_t last_output; /* the number of its latest event */
    bool names_displays; /* it shows or updates a display that has an id */
};

/* Passes `take` up to `limit` of the session's, the newest first. */
bool history_read_timeline(struct store *store, int64_t session_key, int64_t limit,
                           void (*take)(const struct timeline_entry *entry, void *context),
                           void *context, struct error *err);

struct execution_summary {
    struct uuid id;
    enum execution_status status;
};

bool history_summarize(struct store *store, int64_t key, struct execution_summary *summary,
                       struct error *err);

/* How an execution ended. Starts as {0}; clear `error` in the end. */
struct execution_outcome {
    enum execution_status status;
    int64_t count;       /* -1 if the kernel gave none */
    struct buffer error; /* {ename, evalue, traceback}, or empty */
};

bool history_read_outcome(struct store *store, int64_t key, struct execution_outcome *outcome,
                          struct error *err);

/* All that is stored of an execution. Starts as {0}. It borrows from the store until it is cleared,
 * which must be before another is read, and within the same turn of the loop. */
struct execution_row {
    const char *id;
    const char *session_id;
    struct bytes cell_id;
    struct bytes kernel;
    struct bytes code;
    enum execution_status status;
    int64_t count;      /* -1 if the kernel gave none */
    struct bytes error; /* these three are JSON, or empty */
    struct bytes files;
    struct bytes table;
    bool truncated;
    bool files_truncated;
    bool state_lost;
    bool is_restored;
    int64_t duration_us;
    int64_t created_us;
    struct output_cursor outputs; /* at the start of those that it has so far */
    struct rows source;
};

bool history_read_row(struct store *store, int64_t key, struct execution_row *row,
                      struct error *err);
void execution_row_clear(struct execution_row *row);

/* Passes `take` the events after number `after`, until it returns false or none is left. */
bool history_replay(struct store *store, int64_t key, int64_t after,
                    bool (*take)(const struct output_event *event, void *context), void *context,
                    struct error *err);
