/* The routes that read executions back. */

#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/calls.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "sessions/executions/public.h"

static bool read_inline_bytes(const struct call *call, size_t *inline_bytes, struct error *err)
{
    int64_t bytes = 0;

    if (!v1_query_integer(call, "inline_bytes", 1, INT32_MAX, &bytes, err))
        return false;
    *inline_bytes = (size_t)bytes;
    return true;
}

static bool list_executions(const struct call *call, struct error *err)
{
    struct execution_reply reply = {.v1 = call->front, .request = call->request};
    AUTO_FOUND struct found found = {0};
    int64_t limit = DEFAULT_PAGE;
    int64_t after = 0;

    if (!v1_find(call, &found, err) || !read_inline_bytes(call, &reply.inline_bytes, err) ||
        !v1_query_integer(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !v1_query_integer(call, "after", 0, INT64_MAX, &after, err))
        return false;
    execution_reply_page(&reply, found.record->key, after, (size_t)limit);
    return true;
}

/* Fills `reply` for the execution that a call's second parameter names. */
static bool find_execution(const struct call *call, int64_t *key, struct execution_reply *reply,
                           struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    *reply = (struct execution_reply){.v1 = v1, .request = call->request, .keys = key, .count = 1};
    if (!v1_find(call, &found, err))
        return false;

    /* A session that is stopping still has executions to finish. */
    reply->session = manager_find_session(v1->manager, found.record->id.text);
    return history_find(v1->store, found.record, call->params[1], key, err) &&
           read_inline_bytes(call, &reply->inline_bytes, err);
}

static bool get_execution(const struct call *call, struct error *err)
{
    struct execution_reply reply;
    double wait_s = 0;
    int64_t key;

    if (!find_execution(call, &key, &reply, err) ||
        !v1_query_number(call, "wait_s", 0, V1_LONGEST_S, &wait_s, err))
        return false;
    if (wait_s > 0)
        execution_reply_when_done(&reply, wait_s);
    else
        execution_reply_now(&reply, 200);
    return true;
}

static bool get_events(const struct call *call, struct error *err)
{
    struct execution_reply reply;
    int64_t after = 0;
    int64_t key;

    if (!find_execution(call, &key, &reply, err) ||
        !v1_query_switch(call, "calls", &reply.takes_calls, err) ||
        !event_stream_cursor(call->request, &after, err))
        return false;
    execution_reply_stream(&reply, after);
    return true;
}

static bool cancel_execution(const struct call *call, struct error *err)
{
    struct execution_reply reply;
    int64_t key;

    if (!find_execution(call, &key, &reply, err))
        return false;
    if (reply.session && !ops_cancel_execution(reply.session, call->caller, key, err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool get_output(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_BUFFER struct buffer bytes = {0};
    struct execution_reply reply;
    const char *type = NULL;
    size_t digits = strspn(call->params[2], "0123456789");
    size_t index = strtoul(call->params[2], NULL, 10);
    int64_t key;

    if (!find_execution(call, &key, &reply, err))
        return false;
    if (call->params[2][digits] != '\0')
        return error_set(err, ERROR_NOT_FOUND, "an output is named by its number, from 0");

    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    if (!output_read_one(v1->store, key, index, outputs, err) ||
        !outputs_item(outputs, index, http_request_query(call->request, "type"), &bytes, &type,
                      err))
        return false;

    /* Without a charset, many clients would read text as Latin-1. */
    bool is_text = bytes_starts_with(bytes_of(type), "text/") && !strchr(type, ';');
    AUTO_FREE char *label = alloc_format("%s%s", type, is_text ? "; charset=utf-8" : "");

    /* A kernel's HTML must not run as this origin. */
    http_response_header(call->request, "Content-Security-Policy", "sandbox");
    http_respond(call->request, 200, label, buffer_bytes(&bytes));
    return true;
}

const struct route v1_execution_routes[] = {
    {"GET", "/v1/sessions/{id}/executions", 0, list_executions, &by_id},
    {"GET", "/v1/sessions/{id}/executions/{execution}", 0, get_execution, &by_id},
    {"GET", "/v1/sessions/{id}/executions/{execution}/events", 0, get_events, &by_id},
    {"GET", "/v1/sessions/{id}/executions/{execution}/outputs/{index}", 0, get_output, &by_id},
    {"POST", "/v1/sessions/{id}/executions/{execution}/cancel", 0, cancel_execution, &by_id},
    {"GET", "/v1/sessions/{id}/executions/{execution}/calls", 0, v1_calls_list, &by_id},
    {"POST", "/v1/sessions/{id}/executions/{execution}/calls/{call}", 0, v1_calls_answer, &by_id},
    {0},
};
