#pragma once

#include "sessions/executions/execution_json.h"
#include "sessions/executions/status.h"
#include "sessions/outputs/output_rows.h"
#include "sessions/store/record.h"

/* Reads executions back from the store. It works as well for a session that has stopped. */

/* Each sets `*key`, or fails with ERROR_NOT_FOUND. */
bool history_find(struct store *store, const struct record *session, const char *id, int64_t *key,
                  struct error *err);
bool history_find_repeated(struct store *store, const struct record *session,
                           const struct idempotency *idempotency, int64_t *key, struct error *err);

/* The keys of the session's oldest executions after the key `after`. `*count` is the room in `keys`
 * before the call, and how many there are after it. */
bool history_list(struct store *store, int64_t session_key, int64_t after, int64_t *keys,
                  size_t *count, struct error *err);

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

/* Appends the execution as the API's JSON object, all at once. For a reply, see execution_json.h.
 */
bool history_write(struct store *store, int64_t key, const struct execution_view *view,
                   struct buffer *out, struct error *err);

/* Appends the event as JSON, and returns what the API calls it: "output", with an nbformat output;
 * "update_display", with a display_data output; or "clear_output". A display has its display_id
 * under "transient". */
const char *history_write_event(const struct output_event *event, struct buffer *out);

/* Passes `take` the events after number `after`, until it returns false or none is left. */
bool history_replay(struct store *store, int64_t key, int64_t after,
                    bool (*take)(const struct output_event *event, void *context), void *context,
                    struct error *err);
