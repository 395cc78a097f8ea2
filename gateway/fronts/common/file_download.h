#pragma once

#include "gateway/server/router.h"
#include "sessions/workspace/public.h"

/* Answers a call with the file at `call->path`, or with the range of it that was asked for.
 *
 * `on_directory`, which may be NULL, takes over the request if the path turns out to lead to a
 * directory. Its call has only the request and the path. */
bool file_download_answer(const struct call *call, const struct workspace *workspace,
                          bool (*on_directory)(const struct call *call,
                                               const struct workspace *workspace,
                                               struct error *err),
                          struct error *err);

/* The same with a static media type. If it `is_shown`, a browser may show it, without scripts and
 * on an origin of its own. */
bool file_download_answer_typed(const struct call *call, const struct workspace *workspace,
                                const char *type, bool is_shown, struct error *err);

/* The same for a file of the gateway's own, as for download_open_own. `type` is static. */
bool file_download_answer_own(const struct call *call, const struct workspace *workspace, int fd,
                              const char *type, struct error *err);

/* Sends an error about a file that arose after the route's handler had returned. */
void file_answer_failure(struct http_request *request, const struct error *err);
