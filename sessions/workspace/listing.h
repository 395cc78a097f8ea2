#pragma once

#include "sessions/workspace/files.h"

/* Fills `result` with one page of the directory at `path`. It blocks, and needs memory only for the
 * page, however large the directory is. */
bool listing_read(int root_fd, const char *path, const struct file_request *request,
                  struct file_result *result, struct error *err);
