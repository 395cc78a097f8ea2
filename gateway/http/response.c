#include "gateway/http/response.h"

#include <stdarg.h>
#include <stdio.h>

#include "gateway/http/connection.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define MAX_MESSAGE_BYTES (4 * KIB)

static const struct {
    int status;
    const char *reason;
} problems[] = {
    [ERROR_FAILED] = {500, "internal_error"},   [ERROR_INVALID] = {400, "invalid_request"},
    [ERROR_NOT_FOUND] = {404, "not_found"},     [ERROR_FORBIDDEN] = {403, "forbidden"},
    [ERROR_CONFLICT] = {409, "conflict"},       [ERROR_TOO_LARGE] = {413, "too_large"},
    [ERROR_UNAVAILABLE] = {503, "unavailable"}, [ERROR_OVER_QUOTA] = {429, "over_quota"},
    [ERROR_NO_SPACE] = {507, "disk_full"},      [ERROR_UNSUPPORTED] = {501, "not_supported"},
};

void http_response_header(struct http_request *request, const char *name, const char *value)
{
    http_answer_add_header(&request->answer_headers, name, value);
}

bool http_response_has_header(const struct http_request *request, const char *name)
{
    size_t len = strlen(name);

    for (const char *line = buffer_bytes(&request->answer_headers).data; *line;
         line = strchr(line, '\n') + 1) {
        if (strncasecmp(line, name, len) == 0 && line[len] == ':')
            return true;
    }
    return false;
}

void http_respond(struct http_request *request, int status, const char *content_type,
                  struct bytes body)
{
    http_connection_answer(request, &(struct http_answer){status, content_type, body, false});
}

void http_respond_empty(struct http_request *request, int status)
{
    http_respond(request, status, NULL, BYTES(""));
}

struct socket *http_respond_upgrade(struct http_request *request)
{
    return http_connection_upgrade(request);
}

void http_respond_json(struct http_request *request, int status, json_t *body)
{
    /* json_pack fails on text that is not UTF-8, which is no reason to end the process. */
    if (!body) {
        http_respond_problem(request, 500, "internal_error", "the answer could not be encoded");
        return;
    }

    AUTO_FREE char *text = json_to_text(body);

    json_decref(body);
    http_respond(request, status, HTTP_JSON_TYPE, bytes_of(text));
}

void http_respond_problem(struct http_request *request, int status, const char *reason,
                          const char *format, ...)
{
    char message[MAX_MESSAGE_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    if (request->answer_problem) {
        request->answer_problem(request, status, reason, message);
        return;
    }

    AUTO_FREE char *text = http_problem_text(reason, message);

    http_respond(request, status, HTTP_JSON_TYPE, bytes_of(text));
}

void http_response_problem_form(struct http_request *request, http_problem_form *answer)
{
    request->answer_problem = answer;
}

void http_respond_error(struct http_request *request, const struct error *err)
{
    if ((err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_OVER_QUOTA) &&
        !request->has_taken_effect)
        http_response_header(request, "Retry-After", "1");
    http_respond_problem(request, problems[err->kind].status, problems[err->kind].reason, "%s",
                         err->message);
}

int http_error_status(const struct error *err)
{
    return problems[err->kind].status;
}

const char *http_error_reason(const struct error *err)
{
    return problems[err->kind].reason;
}
