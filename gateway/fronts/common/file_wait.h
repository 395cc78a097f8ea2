#pragma once

#include "gateway/http/request.h"
#include "sessions/workspace/files.h"

/* A request that is answered when a file task is done. A client that leaves cancels the task. */

/* Must answer the request. It gets either `result` or `err`. */
typedef void file_wait_answer(struct http_request *request, enum file_action action,
                              const struct file_result *result, const struct error *err);

bool file_wait_start(struct http_request *request, const struct workspace *workspace,
                     const struct file_request *task, file_wait_answer *answer, struct error *err);
