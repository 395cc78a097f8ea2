#pragma once

#include <stdint.h>

#include "protocol/base/string_list.h"
#include "sessions/workspace/project/leaf.h"

/* The files of a backup that are copied only if they come to need it. Each is held open, so it
 * outlasts its name, and has a lease, so whoever opens it to write waits until it is copied.
 *
 * Linux lets a writer wait only for fs.lease-break-time. If a copy fails, or may take that long,
 * this process gets SIGTERM, and must then end the writers. These block. */
struct held_files;

/* It borrows the two directories. */
struct held_files *held_files_new(int folder_fd, int copy_fd, int64_t reserve_bytes);

/* Takes over `leaf` and borrows `path`, unless the file can have no lease. */
bool held_files_add(struct held_files *held, const char *path, struct leaf *leaf);

/* After the last of those, and before anything may write. */
bool held_files_watch(struct held_files *held, struct error *err);

/* What became of those that were replaced or deleted. Paths are relative. Starts as {0}. */
struct held_outcome {
    struct string_list copied; /* some may have been opened and left as they were */
    struct string_list moved;  /* for lack of room, to `rescue` */
    struct string_list lost;
    char *rescue;  /* the name of a new directory in the folder, or NULL */
    char *stopper; /* the file for which SIGTERM was sent, or NULL */
};

void held_outcome_clear(struct held_outcome *outcome);

/* Once nothing writes to the folder. Frees it. */
void held_files_finish(struct held_files *held, struct held_outcome *outcome);
