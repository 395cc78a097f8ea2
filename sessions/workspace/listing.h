#pragma once

#include "sessions/workspace/files.h"
#include "sessions/workspace/place.h"

/* Fills `result` with one page of the directory at `path`. It blocks, and needs memory only for the
 * page, however large the directory is. */
bool listing_read(const struct reach *reach, const char *path, const struct file_request *request,
                  struct file_result *result, struct error *err);
