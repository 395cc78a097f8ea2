#pragma once

#include "sessions/commands/transcript.h"
#include "sessions/store/public.h"

/* A copy in the store of what a transcript keeps. This says how far the copy is up to date, and
 * starts as {.session_key = K, .command_number = N}. */
struct stored_output {
    int64_t session_key;
    uint32_t command_number;
    struct stored_stream {
        uint64_t end;
        uint64_t gap_start; /* nothing from here to `gap_end` is left in the store */
        uint64_t gap_end;
    } streams[COMMAND_STREAM_COUNT];
    uint64_t turn_total;
};

bool stored_output_is_current(const struct stored_output *stored,
                              const struct transcript *transcript);

/* Brings the copy up to date, within the caller's step of the store. Keep the old `*stored` until
 * that step has succeeded.
 *
 * A stream that is past its limit only displaces its own tail, which it can do without end. What it
 * adds is counted in `*surplus_bytes`, or is left for later if that is NULL. */
bool stored_output_save(struct stored_output *stored, const struct transcript *transcript,
                        struct store *store, size_t *surplus_bytes, struct error *err);

/* Fills a new transcript. */
bool stored_output_load(struct stored_output *stored, struct transcript *transcript,
                        struct store *store, struct error *err);

/* What is known of a transcript that is not in memory. */
struct stored_summary {
    size_t bytes;
    struct transcript_cursor end;
    bool is_truncated;
};

/* Reads no output. `summary->end` starts as far as the streams are known to have come. */
bool stored_output_summarize(const struct stored_output *stored, struct store *store,
                             size_t limit_bytes, struct stored_summary *summary, struct error *err);

/* Deletes a bounded part of a command's copy, and says whether that was the last. */
bool stored_output_delete_some(struct store *store, int64_t session_key, uint32_t command_number,
                               bool *is_gone, struct error *err);
