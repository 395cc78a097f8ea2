#pragma once

#include "gateway/http/request.h"
#include "sessions/store/public.h"

/* From the Idempotency-Key header. `essence` is as much of the body as a retry must repeat. The key
 * lasts as long as the request. */
bool idempotency_read(const struct http_request *request, const json_t *essence,
                      struct idempotency *idempotency, struct error *err);
