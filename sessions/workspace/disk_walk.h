#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    /* The least that a file or a directory counts for, so that their number is limited too. */
    DISK_ENTRY_BYTES = 4096
};

/* The space that the tree at `name` takes, however deep and whatever its modes. It follows no link,
 * and blocks. It gives up as soon as the sum is above `enough_bytes`, or `*cancelled` is set. What
 * moves meanwhile may be missed, or counted twice. */
int64_t disk_walk(int directory_fd, const char *name, int64_t enough_bytes,
                  const atomic_bool *cancelled);

/* These two walk in the same way. */

/* Whether a workspace holds anything but directories, such as mounts leave, and its ".cache". True
 * if some of it cannot be read. */
bool disk_walk_finds_files(int directory_fd, const char *name);

/* When a file in the tree last changed, by the wall clock; 0 if there is none. */
int64_t disk_walk_latest_change_us(int directory_fd, const char *name,
                                   const atomic_bool *cancelled);
