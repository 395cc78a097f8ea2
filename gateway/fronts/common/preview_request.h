#pragma once

#include "gateway/fronts/common/previews.h"

/* What a server in a jail is told of a client's request: all but the gateway's credentials. */

enum port_request_kind preview_request_kind(const struct http_head *head);

/* The holder of the gateway's token that ends an Authorization header; NULL if it is another's.
 * `value` may be NULL. */
struct owner *preview_token_holder(const struct previews *previews, const char *value);

/* The visit's path and the request's query, which the caller frees. */
char *preview_request_target(const struct previews *previews, const struct http_head *head,
                             const struct preview_visit *visit);

/* Appends the head. A body is to follow in the client's framing. */
void preview_request_write(const struct previews *previews, const struct http_head *head,
                           const struct preview_visit *visit, struct buffer *out);
