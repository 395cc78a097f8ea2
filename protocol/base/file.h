#pragma once

#include <sys/types.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Small files on the host. These follow symbolic links: never aim them at a path that a jail
 * can write to. */

/* Appends a regular file to `out`. Fails with ERROR_TOO_LARGE past `max_bytes`. */
bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err);

/* Writes to a file that exists, such as one in /proc. */
bool file_write(const char *path, const char *text, struct error *err);

/* Creates or replaces a file, so that a reader sees the old bytes or all of the new. */
bool file_replace(const char *path, struct bytes bytes, mode_t mode, struct error *err);

/* Creates a directory and its missing parents. */
bool file_make_directories(const char *path, mode_t mode, struct error *err);

bool file_is_directory(const char *path);
