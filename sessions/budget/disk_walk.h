#pragma once

#include <stdatomic.h>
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
