#include "gateway/fronts/e2b/template_start.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/fronts/e2b/template_plan.h"
#include "gateway/fronts/e2b/users.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    READY_WAIT_S = 50 /* the SDKs give a request a minute */
};

static const char *text_of(const json_t *facts, const char *key)
{
    return json_string_value(json_object_get(facts, key));
}

void template_apply_terms(const json_t *facts, struct lease_terms *terms)
{
    const char *workdir = text_of(facts, "workdir") ?: "";

    terms->is_root = json_is_true(json_object_get(facts, "root"));
    if (workdir[0] == '/' && strlen(workdir) < sizeof(terms->workdir))
        snprintf(terms->workdir, sizeof(terms->workdir), "%s", workdir);
}

/* From here on, a call's subject is JSON: the facts, with the sandbox's "id". */
static struct lease *recall(const struct call *call, json_t **facts, struct error *err)
{
    *facts = json_parse_object(bytes_of(call->subject), err);

    struct lease *lease = lease_find(call->front, text_of(*facts, "id") ?: "");
    if (lease && lease_session(lease))
        return lease;
    error_set(err, ERROR_CONFLICT, "the sandbox ended as it started");
    return NULL;
}

static void discard(const struct call *call)
{
    AUTO_JSON json_t *facts = NULL;
    struct error err;
    const struct lease *lease = recall(call, &facts, &err);

    if (lease)
        session_delete(lease_session(lease), "its template's start failed", &err);
}

static bool answer_ready(const struct call *call, struct error *err)
{
    AUTO_JSON json_t *facts = NULL;
    const struct lease *lease = recall(call, &facts, err);

    return lease && sandbox_answer_ready(call, lease_session(lease), 201, err);
}

static void refuse_unready(const struct call *call, const struct outcome *outcome)
{
    struct error err = *outcome->failure;

    error_wrap(&err, "the template's ready command did not succeed within %d s", READY_WAIT_S);
    later_refuse(call, &(struct outcome){.failure = &err});
}

static struct pending *await_ready(const struct lease *lease, const char *text, struct error *err)
{
    struct session *session = lease_session(lease);
    AUTO_FREE char *loop = alloc_format("until (\n%s\n) >/dev/null; do sleep 0.1; done", text);
    AUTO_STRINGS struct string_list argv = {0};

    template_add_shell(&argv, lease->terms.is_root, loop);
    return ops_run_errand(
        session, lease->owner,
        (struct command_request){
            .argv = &argv,
            .cwd = lease->terms.workdir,
            .timeout_s = MIN((double)READY_WAIT_S, session_profile(session)->ceilings.timeout_s)},
        err);
}

static bool start_command(const struct lease *lease, const char *text, struct error *err)
{
    AUTO_STRINGS struct string_list argv = {0};
    struct command_request request = {.actor = lease->owner->name,
                                      .argv = &argv,
                                      .cwd = lease->terms.workdir,
                                      .in_background = true};

    template_add_shell(&argv, lease->terms.is_root, text);
    return command_start(session_commands(lease_session(lease)), &request, err) != NULL;
}

static bool proceed(const struct call *call, struct error *err)
{
    AUTO_JSON json_t *facts = NULL;
    const struct lease *lease = recall(call, &facts, err);
    const char *start = text_of(facts, "start");
    const char *ready = text_of(facts, "ready");
    struct later later = {.again = proceed, .undo = discard, .subject = call->subject};
    struct pending *pending = NULL;

    if (!lease)
        return false;
    if ((lease->terms.is_root || user_calls_sudo(start ?: "") || user_calls_sudo(ready ?: "")) &&
        !ops_jail_meets(lease_session(lease), NEED_UNSEALED_JAIL)) {
        pending = ops_ready_jail(lease_session(lease), lease->owner, NEED_UNSEALED_JAIL, err);
    } else if (!start || start_command(lease, start, err)) {
        if (!ready)
            return answer_ready(call, err);
        pending = await_ready(lease, ready, err);
        later.again = answer_ready;
        later.refuse = refuse_unready;
    }
    if (!pending)
        discard(call);
    return later_answer(call, pending, later);
}

bool template_start_sandbox(const struct call *call, struct session *session, const json_t *facts,
                            struct error *err)
{
    AUTO_JSON json_t *known = json_pack("{ss ss* ss*}", "id", session_id(session), "start",
                                        text_of(facts, "start"), "ready", text_of(facts, "ready"));
    AUTO_FREE char *text = json_to_text(known);
    struct call own = *call;

    own.subject = text;
    return proceed(&own, err);
}
