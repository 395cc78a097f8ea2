#pragma once

#include <stdint.h>

#include "sessions/workspace/project/comparison.h"

/* Writes differences as `git diff --binary` would. The patch is always UTF-8: a file that is not,
 * or that holds a NUL or is over PATCH_MAX_TEXT_BYTES, counts as binary. */

#define PATCH_MAX_TEXT_BYTES (8 * MIB)
#define PATCH_MAX_READ_BYTES ((int64_t)(1024 * MIB)) /* of all the files in one patch */

struct patch {
    int fd;                          /* to write to */
    int64_t max_bytes;               /* more is an ERROR_TOO_LARGE */
    bool omits_binary;               /* it only names such a file, so it is for reading */
    const atomic_bool *is_cancelled; /* may be NULL */

    /* So far. */
    int64_t written_bytes;
    int64_t read_bytes;
};

/* It blocks. */
bool patch_write(struct patch *patch, int old_fd, int new_fd, const struct change_list *list,
                 struct error *err);
