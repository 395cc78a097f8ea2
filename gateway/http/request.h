#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gateway/http/head.h"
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

/* All of the above, for passing the request on: see head.h. */
const struct http_head *http_request_head(const struct http_request *request);

/* The client's IP address, which the caller frees; NULL on a unix socket. */
char *http_request_peer(const struct http_request *request);

/* Counts the connection towards the share of whoever `tag` stands for, or NULL for nobody. The tag
 * lasts, through streams and upgrades, until the next; see also http_server_close_tagged. If the
 * server is full and the tag has its share, this answers 503 and returns false. */
bool http_request_tag_connection(struct http_request *request, const void *tag);

/* Sending it again might do its work twice, so from here on no error invites that with Retry-After.
 */
void http_request_note_effect(struct http_request *request);
bool http_request_has_taken_effect(const struct http_request *request);

/* Reads the whole body and passes it to `done`, which must answer in time. The bytes last as long
 * as the request. A body past `max_bytes` is answered with 413 and the request is cancelled.
 * Neither happens before this returns. Call it once at most. */
void http_request_read_body(struct http_request *request, size_t max_bytes,
                            void (*done)(struct http_request *request, struct bytes body,
                                         void *context),
                            void *context);

struct http_body_handlers {
    /* The next piece, which is never empty and lasts only for the call. */
    void (*on_data)(void *context, struct bytes piece);
    void (*on_end)(void *context);
};

/* In place of http_request_read_body: passes on a body of any size as it arrives, never before
 * this returns. `handlers` is static, and may answer at any point. A body that is cut short or
 * stalls cancels the request. */
void http_request_stream_body(struct http_request *request,
                              const struct http_body_handlers *handlers, void *context);

/* Lets the body be silent for as long as a connection may be between requests. */
void http_request_let_body_idle(struct http_request *request);

/* While paused, neither handler runs, the client is slowed down and no time-out applies. */
void http_request_pause_body(struct http_request *request);
void http_request_resume_body(struct http_request *request);

/* What the client says that it will send; 0 if it does not say. */
uint64_t http_request_content_length(const struct http_request *request);

/* `cancelled` runs if the request ends without the handler's answer, as when the client leaves.
 * The request is gone once it returns. A later call replaces an earlier one; NULL removes it. */
void http_request_on_cancel(struct http_request *request, void (*cancelled)(void *context),
                            void *context);
