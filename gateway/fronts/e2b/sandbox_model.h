#pragma once

#include "gateway/fronts/e2b/lease.h"

/* What a client needs in order to use a sandbox, its token included. */
json_t *sandbox_model(const struct lease *lease, const struct http_request *request);

/* What getInfo and list show. `record` is its session's. */
json_t *sandbox_info(const struct lease *lease, const struct record *record,
                     const struct http_request *request);

/* Leaves `*timeout_s` alone if the body has no "timeout". */
bool sandbox_read_timeout(const json_t *body, double *timeout_s, struct error *err);

/* Answers with sandbox_model for a session whose kernel is ready, and starts the lease's time. */
bool sandbox_answer_ready(const struct call *call, const struct session *session, int status,
                          struct error *err);
