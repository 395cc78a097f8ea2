#pragma once

#include "sessions/store/record.h"

/* Reads a little of many sessions, at a small part of the cost of their records. */

/* It borrows from the store, for one call. */
struct summary {
    int64_t key;
    const char *id;
    const char *owner;
    const char *name; /* from its metadata; this and the next four may be NULL */
    const char *workspace;
    const char *kernel;
    const char *profile;
    const char *forked_from;
    struct bytes limits;      /* JSON: memory_mb, cpus and disk_mb */
    const char *last_disk_mb; /* a number, from when it last stopped; may be NULL */
    int64_t created_us;
    int64_t last_activity_us;
};

/* Passes `take` the sessions after the key `after`, oldest first, until it returns false. The
 * filter's `setting` is not used. */
bool summaries_read(struct store *store, const struct record_filter *filter, int64_t after,
                    bool (*take)(const struct summary *summary, void *context), void *context,
                    struct error *err);

struct stopped_totals {
    int64_t count;
    int64_t stamp; /* changes when one stops, wakes or goes */
};

/* `owner` is NULL for anyone. */
bool summaries_total_stopped(struct store *store, const char *owner, struct stopped_totals *totals,
                             struct error *err);
