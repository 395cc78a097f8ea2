#pragma once

#include "sessions/workspace/place.h"
#include "sessions/workspace/workspace.h"

/* What takes more than a stat to know of a file: see struct file_entry. Both block. */

/* Fills in what it can. The thread may be left acting as another: see place.h. */
void details_read(const struct reach *reach, struct file_entry *entries, size_t count);

/* `labels` may be NULL. Sets errno on failure. */
bool details_write_labels(int fd, const struct string_list *labels);
