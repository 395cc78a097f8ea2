#include "gateway/fronts/v1/calls.h"

#include <inttypes.h>
#include <stdlib.h>

#include "gateway/fronts/common/slow_reply.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"

/* Beyond the answer itself: its keys, and white space. */
#define MAX_BODY_BYTES (HOST_CALL_MAX_BYTES + 64 * KIB)

char *v1_calls_url(const struct v1 *v1, const struct session *session, int64_t key)
{
    struct execution_summary summary;

    if (!session || !history_summarize(v1->store, key, &summary, &(struct error){0}))
        return NULL;
    return alloc_format("%s/%s/executions/%s/calls", v1->sessions_url,
                        session_record(session)->id.text, summary.id.text);
}

void v1_calls_write(const struct host_call *call, const char *calls_url, struct buffer *out)
{
    AUTO_FREE char *url = alloc_format("%s/%" PRId64, calls_url, call->id);

    MEMBERS_WRITE(out, MEMBER_INT("id", call->id), MEMBER_RAW("name", call->name),
                  MEMBER_RAW("args", call->args), MEMBER_RAW("kwargs", call->kwargs),
                  MEMBER_TEXT("url", url));
}

struct poll {
    const struct v1 *v1;
    int64_t key;
    char *calls_url;
    struct slow_reply *slow;
    struct follower *follower;
    struct buffer json;
};

static void poll_free(void *context)
{
    struct poll *poll = context;

    follower_free(poll->follower);
    buffer_clear(&poll->json);
    free(poll->calls_url);
    free(poll);
}

static void add_call(const struct host_call *call, void *context)
{
    struct poll *poll = context;

    members_separate(&poll->json);
    v1_calls_write(call, poll->calls_url, &poll->json);
    follower_limit_wait(poll->follower, 0);
}

static void send_calls(const struct follower_end *how, void *context)
{
    struct poll *poll = context;
    struct execution_summary summary;
    struct error err;

    if (how->err || !history_summarize(poll->v1->store, poll->key, &summary, &err)) {
        slow_reply_fail(poll->slow, how->err ?: &err);
    } else {
        buffer_add(&poll->json, "]");
        MEMBERS_CLOSE(&poll->json,
                      MEMBER_BOOL("finished", execution_status_is_final(summary.status)));
        slow_reply_finish(poll->slow, 200, buffer_bytes(&poll->json));
    }
    poll_free(poll);
}

bool v1_calls_list(const struct call *call, struct error *err)
{
    static const struct follower_handlers handlers = {
        .on_end = send_calls, .on_call = add_call, .claims_calls = true};
    const struct v1 *v1 = call->front;
    struct followed_executions what = {.store = v1->store, .count = 1};
    AUTO_FOUND struct found found = {0};
    double wait_s = 0;
    int64_t key;

    if (!v1_find(call, &found, err) ||
        !history_find(v1->store, found.record, call->params[1], &key, err) ||
        !v1_query_number(call, "wait_s", 0, V1_LONGEST_S, &wait_s, err) ||
        !v1_query_integer(call, "after", 0, INT64_MAX, &what.after_call, err))
        return false;
    what.session = manager_find_session(v1->manager, found.record->id.text);
    what.keys = &key;

    struct poll *poll = alloc_zeroed(sizeof(*poll));
    *poll = (struct poll){.v1 = v1, .key = key, .calls_url = v1_calls_url(v1, what.session, key)};
    if (!poll->calls_url)
        what.session = NULL;
    buffer_add(&poll->json, "{\"calls\":[");
    poll->slow = slow_reply_new(v1->loop, call->request, v1->keepalive_ms, poll_free, poll);
    poll->follower = follow_executions(v1->loop, &what, &handlers, poll);
    follower_limit_wait(poll->follower, wait_s);
    follower_resume(poll->follower);
    return true;
}

/* Whose answer is on its way. */
struct answering {
    const struct v1 *v1;
    struct owner *caller;
    struct uuid session_id;
    int64_t key;
    int64_t id;
};

static void answering_free(void *context)
{
    struct answering *answering = context;

    owner_release(answering->caller);
    free(answering);
}

/* The result passes as it was written, so that no number is rounded. */
static bool read_answer(struct bytes body, struct host_answer *answer, struct error *err)
{
    if (!json_check_object(body)) {
        return error_set(err, ERROR_INVALID,
                         "the answer is not a JSON object in UTF-8; JSON has no NaN or Infinity");
    }

    struct bytes error = json_raw_member(body, "error");
    *answer = (struct host_answer){json_raw_member(body, "result"), json_raw_member(error, "ename"),
                                   json_raw_member(error, "evalue")};
    if (members_length(body) != 1 || answer->result.len + error.len == 0)
        return error_set(err, ERROR_INVALID, "an answer has either \"result\" or \"error\"");
    return error.len == 0 ||
           (json_raw_is_string(answer->ename) && json_raw_is_string(answer->evalue)) ||
           error_set(err, ERROR_INVALID, "\"error\" needs the strings \"ename\" and \"evalue\"");
}

static void on_answer(struct http_request *request, struct bytes body, void *context)
{
    struct answering *answering = context;
    struct host_answer answer;
    struct error err;

    http_request_on_cancel(request, NULL, NULL);
    if (read_answer(utf8_skip_mark(body), &answer, &err) &&
        ops_answer_call(manager_find_session(answering->v1->manager, answering->session_id.text),
                        answering->caller, answering->key, answering->id, &answer, &err))
        http_respond_empty(request, 204);
    else
        http_respond_error(request, &err);
    answering_free(answering);
}

bool v1_calls_answer(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    const char *number = call->params[2];
    int64_t key;

    if (!v1_find(call, &found, err) ||
        !history_find(v1->store, found.record, call->params[1], &key, err))
        return false;
    if (number[strspn(number, "0123456789")] != '\0')
        return error_set(err, ERROR_NOT_FOUND, "a call is named by its id, a number");

    struct answering *answering = alloc_zeroed(sizeof(*answering));
    *answering = (struct answering){v1, owner_retain(call->caller), found.record->id, key,
                                    strtoll(number, NULL, 10)};
    http_request_on_cancel(call->request, answering_free, answering);
    http_request_read_body(call->request, MAX_BODY_BYTES, on_answer, answering);
    return true;
}
