#pragma once

#include <jansson.h>

#include "sessions/kernel/kernel.h"

/* Saves a kernel's state to a file, or loads it from one. The kernel writes and reads the format,
 * and nothing here looks into it. The jail gets a socket and never the file, so it can neither pass
 * `max_bytes` nor change what was saved.
 *
 * A transfer waits its turn behind running code, and for a kernel that is starting. It takes
 * several requests, so send the kernel no code until a load is done. */
struct transfer;

struct transfer_result {
    int64_t bytes;       /* in the file. A kernel that has nothing to save writes none. */
    json_t *not_carried; /* [{"kind", "name"}], borrowed. A load's includes the save's. */
};

struct transfer_plan {
    int fd;            /* a regular file, empty for a save. It stays the caller's. */
    int64_t max_bytes; /* for a save */
    double timeout_s;

    /* Runs once, from the loop, after which the transfer is gone. Either `result` or `err` is NULL.
     * The kind is ERROR_UNAVAILABLE if the time ran out, ERROR_TOO_LARGE past `max_bytes`,
     * ERROR_NO_SPACE for a full disk, and ERROR_CONFLICT if the kernel failed or ended. */
    void (*done)(const struct transfer_result *result, const struct error *err, void *context);
    void *context;
};

/* Whether the kernel's language is one whose state can be saved. */
bool transfer_is_possible(const struct kernel *kernel);

/* The kernel runs on as it was, whatever the result. On success the file's bytes are on the disk.
 * Returns NULL, without calling `done`, on failure. */
struct transfer *transfer_save(struct kernel *kernel, struct transfer_plan plan, struct error *err);

/* For a kernel that has run nothing. Its next cell tells the user what did not come back. */
struct transfer *transfer_load(struct kernel *kernel, struct transfer_plan plan, struct error *err);

/* Forgets a transfer whose `done` has not run yet, and will not now. Accepts NULL. */
void transfer_cancel(struct transfer *transfer);
