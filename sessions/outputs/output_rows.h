#pragma once

#include "sessions/store/public.h"

/* Reads an execution's stored IOPub messages, each display with its latest content. */

/* One stored IOPub message. The bytes last for the call. */
struct output_event {
    int64_t number; /* rises, with gaps where output was cleared or replaced */
    struct bytes type;
    struct bytes content;
};

/* Stored as numbers. */
enum output_stream {
    OUTPUT_NO_STREAM = 0,
    OUTPUT_STDOUT = 1,
    OUTPUT_STDERR = 2,
};

enum output_stream output_event_stream(const struct output_event *event);

enum output_rows_kind {
    OUTPUT_ROWS_ALL,
    OUTPUT_ROWS_SHOWN, /* no clear_output and no update_display_data */
    OUTPUT_ROWS_STREAMS,
};

struct output_range {
    int64_t session_key; /* whose displays apply; 0 for the execution's own session */
    int64_t execution_key;
    int64_t after;
    int64_t last_number;
    enum output_rows_kind kind;
};

/* Passes `take` each event, until it returns false or none is left. */
bool output_rows_read(struct store *store, const struct output_range *range,
                      bool (*take)(const struct output_event *event, void *context), void *context,
                      struct error *err);
