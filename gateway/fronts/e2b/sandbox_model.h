#pragma once

#include "gateway/fronts/e2b/lease.h"

/* What a client needs in order to use a sandbox, its token included. */
json_t *sandbox_model(const struct lease *lease);

/* What getInfo and list show. `record` is its session's. */
json_t *sandbox_info(const struct lease *lease, const struct record *record);

/* Leaves `*timeout_s` alone if the body has no "timeout". */
bool sandbox_read_timeout(const json_t *body, double *timeout_s, struct error *err);

/* Answers with sandbox_model once `kernel` is ready, and starts the lease's time then. */
void sandbox_answer_created(const struct call *call, struct kernel *kernel, bool may_be_retried);
void sandbox_answer_resumed(struct e2b *e2b, struct http_request *request, struct kernel *kernel);
