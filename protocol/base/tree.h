#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* Removes `name` from a directory, with all beneath it, however deep and whatever its modes. It
 * follows no link. An absent name is no error. It blocks. */
bool tree_remove(int directory_fd, const char *name, struct error *err);

/* For a tree that something may still be adding to: fails with ETIMEDOUT once clock_now_ms() is
 * past the deadline. After any failure, what remains may have been rearranged. */
bool tree_remove_until(int directory_fd, const char *name, int64_t deadline_ms, struct error *err);

/* Removes all that is in the directory, which nothing may be adding to. */
bool tree_empty(const char *path, struct error *err);
