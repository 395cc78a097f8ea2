#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/base/bytes.h"

/* One request. It stays valid until it is answered (see response.h), upgraded or cancelled, and
 * so does everything that it returns. It may be answered later, from any callback of the loop. */
struct http_request;

/* In upper case, as "GET". */
const char *http_request_method(const struct http_request *request);

/* The path as sent, without the query, which may hold a token. */
const char *http_request_path(const struct http_request *request);

/* The path, split at slashes and then percent-decoded. Empty segments are dropped. A request
 * with a NUL or a broken escape in its target is refused before it gets here. */
size_t http_request_segment_count(const struct http_request *request);
const char *http_request_segment(const struct http_request *request, size_t index);

/* The first decoded value of a query parameter: "" if it has none, NULL if it is absent. */
const char *http_request_query(const struct http_request *request, const char *name);

/* The first value of a header, whatever the case of its name, or NULL. */
const char *http_request_header(const struct http_request *request, const char *name);

/* Reads the whole body and passes it to `done`, which must answer in time. The bytes last as long
 * as the request. A body past `max_bytes` is answered with 413 and the request is cancelled.
 * Neither happens before this returns. Call it once at most. */
void http_request_read_body(struct http_request *request, size_t max_bytes,
                            void (*done)(struct http_request *request, struct bytes body,
                                         void *context),
                            void *context);

/* `cancelled` runs if the request ends without the handler's answer, as when the client leaves.
 * The request is gone once it returns. A later call replaces an earlier one; NULL removes it. */
void http_request_on_cancel(struct http_request *request, void (*cancelled)(void *context),
                            void *context);
