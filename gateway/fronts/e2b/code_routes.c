#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/e2b/code_stream.h"
#include "gateway/fronts/e2b/contexts.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/json_field.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

static struct kernel *choose_context(const struct call *call, struct error *err)
{
    const char *id = NULL;
    const char *language = NULL;

    if (!json_field_string(call->body, "context_id", &id, err) ||
        !json_field_string(call->body, "language", &language, err))
        return NULL;
    if (id && language) {
        error_set(err, ERROR_INVALID, "give \"context_id\" or \"language\", not both");
        return NULL;
    }
    return id ? context_find(call, id, err) : context_default(call, language, err);
}

static bool execute(const struct call *call, struct error *err)
{
    struct session *session = e2b_session(call);
    AUTO_STRINGS struct string_list env = {0};
    const char *code = NULL;
    int64_t key;

    if (!json_field_require(call->body, "code", err) ||
        !json_field_string(call->body, "code", &code, err) ||
        !argument_read_variables(call->body, "env_vars", &env, err))
        return false;

    if (user_calls_sudo(code) && user_may_unseal(session))
        return user_await_jail(call, NEED_UNSEALED_JAIL, execute, err);

    const struct kernel *kernel = choose_context(call, err);
    if (!kernel)
        return false;

    /* The client keeps the time limit to itself, so only the profile's applies here. */
    struct execution_request request = {
        .code = bytes_of(code),
        .kernel = kernel_id(kernel),
        .options = {.timeout_s = session_profile(session)->ceilings.timeout_s,
                    .env = env,
                    .wants_json = true}};
    if (!ops_execute(session, call->caller, &request, &key, err))
        return false;
    code_stream_answer(call, key);
    return true;
}

/* To get this far is to be running. */
static bool check_health(const struct call *call, struct error *err)
{
    http_respond_empty(call->request, 204);
    return true;
}

const struct route e2b_code_routes[] = {
    {"POST", "/execute", ROUTE_LARGE_JSON, execute, NULL},
    {"GET", "/health", 0, check_health, NULL},
    {0},
};
