#include "gateway/fronts/e2b/dialects.h"

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/e2b/frames.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/fronts/e2b/scoped_key.h"
#include "gateway/fronts/e2b/signature.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "gateway/server/token.h"
#include "protocol/base/json_field.h"

/* Some releases of the SDKs insist that a key starts with this. */
#define KEY_PREFIX "e2b_"

static void answer_problem(struct http_request *request, int status, const char *reason,
                           const char *message)
{
    http_respond_json(request, status,
                      json_pack("{si so ss}", "code", status, "message", json_lossy_string(message),
                                "reason", reason));
}

static bool refuse(const struct call *call, const struct error *err)
{
    http_respond_error(call->request, err);
    return false;
}

static bool turn_away(const struct call *call, bool had_token, const char *message)
{
    access_record_failure(call->request, had_token);
    http_respond_problem(call->request, 401, "unauthorized", "%s", message);
    return false;
}

static bool admit_by_key(struct call *call)
{
    const struct e2b *e2b = call->front;
    const char *key = http_request_header(call->request, "X-API-Key");

    http_response_problem_form(call->request, answer_problem);
    call->caller = access_find_owner(e2b->options.access, key);
    if (!call->caller && key && bytes_starts_with(bytes_of(key), KEY_PREFIX))
        call->caller = access_find_owner(e2b->options.access, key + strlen(KEY_PREFIX));
    return call->caller ||
           turn_away(call, key != NULL, "E2B_API_KEY must be one of the gateway's tokens");
}

static bool route_again(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;

    router_pass(e2b->router, call->request);
    return true;
}

/* Returns false if it has answered the call, or will route it again once the session has stopped.
 * A call whose body has been read cannot be routed again. */
static bool resume(struct call *call, struct lease *lease)
{
    struct pending *stopping =
        call->body ? NULL : ops_await_resumable(lease->e2b->manager, lease->id.text);
    struct error err;

    call->caller = lease->owner;
    if (later_answer(call, stopping, (struct later){.again = route_again}))
        return false;
    return !lease_is_paused(lease) || lease_resume(lease, lease->owner, &err) || refuse(call, &err);
}

/* A sandbox that is waking may not have its /tmp and its layer back yet. */
static bool await_files(const struct call *call)
{
    const struct e2b *e2b = call->front;
    struct session *session = e2b_session(call);

    return !call->body && session_awaits_scratch(session) &&
           later_answer(call, ops_await_awake(e2b->manager, session, OPS_READY_WAIT_S),
                        (struct later){.again = route_again});
}

static bool is_stopping(const struct lease *lease)
{
    return manager_is_stopping(lease->e2b->manager, lease->id.text);
}

/* To the SDKs, 502 means that a sandbox is not running. */
static bool enter(struct call *call, struct lease *lease)
{
    struct error err;

    if (lease && (lease->owner->is_revoked || lease->owner->is_monitor))
        return turn_away(call, true, "the key that made this sandbox has been revoked");
    if (lease && (lease_is_paused(lease) ? lease_resumes_itself(lease) : is_stopping(lease)) &&
        !resume(call, lease))
        return false;
    if (!lease || !lease_session(lease)) {
        http_respond_problem(call->request, 502, "not_running", "the sandbox %s",
                             lease ? "is paused" : "was not found");
        return false;
    }
    call->subject = lease;
    call->caller = lease->owner;
    if (await_files(call))
        return false;
    session_touch(e2b_session(call));
    return user_check(call->request, &err) || refuse(call, &err);
}

static bool admit_by_token(struct call *call)
{
    const char *id = http_request_header(call->request, "E2b-Sandbox-Id");
    const char *token = http_request_header(call->request, "X-Access-Token");
    struct lease *lease = id ? lease_find(call->front, id) : NULL;

    if (!token)
        token = http_request_header(call->request, "E2B-Traffic-Access-Token");
    if (!id || !token)
        return turn_away(call, token != NULL, "this needs a sandbox's id and its access token");
    if (lease && !token_matches(token, lease->token))
        return turn_away(call, true, "the access token is not this sandbox's");
    return enter(call, lease);
}

static bool admit_to_sandbox(struct call *call)
{
    http_response_problem_form(call->request, answer_problem);
    return admit_by_token(call);
}

static bool admit_to_transfer(struct call *call)
{
    struct error err;

    if (!http_request_query(call->request, "signature"))
        return admit_to_sandbox(call);
    http_response_problem_form(call->request, answer_problem);

    struct lease *lease = signature_find_lease(call->front, call->request, &err);
    return lease ? enter(call, lease) : turn_away(call, true, err.message);
}

static bool admit_unary_rpc(struct call *call)
{
    return rpc_accept(call->request, RPC_UNARY) && admit_by_token(call);
}

static bool admit_streaming_rpc(struct call *call)
{
    return rpc_accept(call->request, RPC_STREAMING) && admit_by_token(call);
}

/* The thing is named by the route's first parameter. */
static bool admit_by_scoped_key(struct call *call, const char *key, const char *kind)
{
    http_response_problem_form(call->request, answer_problem);
    call->caller = scoped_key_check(call->front, key, kind, call->params[0]);
    return call->caller || turn_away(call, key != NULL, "this needs the key that was given for it");
}

static bool admit_to_volume(struct call *call)
{
    const char *header = http_request_header(call->request, "Authorization") ?: "";
    bool is_bearer = strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0;

    return admit_by_scoped_key(call, is_bearer ? header + strlen("Bearer ") : NULL, VOLUME_SCOPE);
}

static bool admit_to_upload(struct call *call)
{
    return admit_by_scoped_key(call, http_request_query(call->request, "key"), UPLOAD_SCOPE);
}

const struct dialect e2b_volume = {.admit = admit_to_volume};
const struct dialect e2b_upload = {.admit = admit_to_upload};
const struct dialect e2b_control = {.admit = admit_by_key};
const struct dialect e2b_sandbox = {.admit = admit_to_sandbox};
const struct dialect e2b_transfer = {.admit = admit_to_transfer};
const struct dialect e2b_unary_rpc = {.admit = admit_unary_rpc};
const struct dialect e2b_streaming_rpc = {.admit = admit_streaming_rpc, .unwrap = frame_unwrap};

struct session *e2b_session(const struct call *call)
{
    return lease_session(call->subject);
}

struct workspace e2b_workspace(const struct call *call)
{
    return ops_whole_workspace(e2b_session(call));
}

struct audit_subject e2b_audit_subject(const struct call *call)
{
    return audit_on(session_record(e2b_session(call)), call->caller->name);
}
