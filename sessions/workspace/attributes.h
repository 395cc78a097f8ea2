#pragma once

#include <stdint.h>

#include "protocol/base/error.h"
#include "sessions/workspace/opened.h"

/* What a copy has of its original beside content: the mode, the times, the user's extended
 * attributes and access control lists. Nothing that confers privilege is copied: no file's setuid
 * or setgid bit, and no capability. The copy goes to `owner`. These block. */

/* `to` must be writable. Adds the size of the extended attributes to `*bytes`. */
bool attributes_copy(const struct opened *from, int to, const struct stat *owner, int64_t *bytes,
                     struct error *err);

/* Only the extended attributes and the lists. Sets errno on failure. */
bool attributes_copy_extended(int from, int to, int64_t *bytes);

/* For a symbolic link or a FIFO. */
bool attributes_set(const struct stat *original, int directory_fd, const char *name,
                    const struct stat *owner, struct error *err);
