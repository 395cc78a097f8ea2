#pragma once

#include "sessions/executions/public.h"

/* Writes an execution as the API's JSON object, a part at a time. Its status, and how much output
 * it has, are as they were at the first part. A small one comes whole in that part. */
struct execution_json;

/* How to show items that are too large to go inline: as links under `sessions_url`. */
struct execution_view {
    size_t inline_bytes; /* 0 for no limit */
    const char *sessions_url;
};

/* Borrows `sessions_url` until it is freed. */
struct execution_json *execution_json_new(struct store *store, int64_t key,
                                          const struct execution_view *view);
void execution_json_free(struct execution_json *json);

bool execution_json_next(struct execution_json *json, struct buffer *out, bool *is_done,
                         struct error *err);

/* Appends all of it at once. */
bool execution_json_whole(struct store *store, int64_t key, const struct execution_view *view,
                          struct buffer *out, struct error *err);

/* Appends the event as JSON, and returns what the API calls it: "output", with an nbformat output;
 * "update_display", with a display_data output; or "clear_output". A display has its display_id
 * under "transient". */
const char *execution_json_event(const struct output_event *event, struct buffer *out);
