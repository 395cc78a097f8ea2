#pragma once

#include <jansson.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

struct http_request;

/* Adds a header to the coming answer. Control characters in `value` are replaced. */
void http_response_header(struct http_request *request, const char *name, const char *value);

/* Whether one of that name, in any case, has been added. */
bool http_response_has_header(const struct http_request *request, const char *name);

/* Each of these ends the request, whether or not its body was read. None calls a handler. */

void http_respond(struct http_request *request, int status, const char *content_type,
                  struct bytes body);
void http_respond_empty(struct http_request *request, int status);

/* Answers 101 to a request without a body, and hands over its socket: see socket.h. */
struct socket *http_respond_upgrade(struct http_request *request);

/* Takes over the reference to `body`. */
void http_respond_json(struct http_request *request, int status, json_t *body);

/* Answers {"message": ..., "reason": ...}, where `reason` is a stable word for programs. */
void http_respond_problem(struct http_request *request, int status, const char *reason,
                          const char *format, ...) PRINTF_LIKE(4);

/* The same, with the status and reason that belong to the error's kind:
 * 500 internal_error, 400 invalid_request, 404 not_found, 403 forbidden, 409 conflict,
 * 413 too_large, 507 disk_full, 501 not_supported, and 503 unavailable with a Retry-After. */
void http_respond_error(struct http_request *request, const struct error *err);
int http_error_status(const struct error *err);
const char *http_error_reason(const struct error *err);

/* For a protocol that words its errors in its own way: `answer` sends this request's problems in
 * place of the two functions above. `message` need not be UTF-8. */
typedef void http_problem_form(struct http_request *request, int status, const char *reason,
                               const char *message);
void http_response_problem_form(struct http_request *request, http_problem_form *answer);
