#include "gateway/fronts/e2b/contexts.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"
#include "sessions/session/public.h"

/* At E2B this default context is there from the start. Here its kernel starts with its first use,
 * so its id is its language. */
#define JAVASCRIPT "javascript"

/* A request for a context in another directory. A kernel that cannot enter its directory starts at
 * home without a word, so a command tries it first. */
struct trial {
    struct follower *follower;
    struct e2b *e2b;
    struct uuid sandbox;
    struct http_request *request;
    json_t *wish; /* {language, cwd} */
};

static json_t *created_as(const struct lease *lease, const struct kernel *kernel)
{
    return json_object_get(lease->contexts, kernel_id(kernel));
}

static bool is_default(const struct lease *lease, const struct kernel *kernel, const char *language)
{
    const struct kernelspec *spec = kernel_spec(kernel);

    return !kernel_is_leaving(kernel) && !created_as(lease, kernel) &&
           (strcasecmp(spec->name, language) == 0 || catalog_speaks(spec, language));
}

/* NULL if it has yet to start. */
static struct kernel *find_default(const struct lease *lease, const char *language)
{
    struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(lease_session(lease), i)); i++) {
        if (is_default(lease, kernel, language))
            break;
    }
    return kernel;
}

static json_t *context_model(const struct lease *lease, const struct kernel *kernel)
{
    json_t *created = lease ? created_as(lease, kernel) : NULL;
    AUTO_STRINGS struct string_list names = {0};

    catalog_list_aliases(kernel_spec(kernel), &names);
    string_list_add(&names, kernel_spec(kernel)->name);

    json_t *model = json_pack("{ss so ss}", "id", kernel_id(kernel), "language",
                              json_lossy_string(names.items[0]), "cwd", JAIL_HOME);
    json_object_update(model, created);
    return model;
}

/* `session` may be NULL. */
static struct kernel *find_kernel(const struct session *session, const char *id)
{
    struct kernel *kernel;

    for (size_t i = 0; session && (kernel = session_kernel_at(session, i)); i++) {
        if (strcmp(kernel_id(kernel), id) == 0 && !kernel_is_leaving(kernel))
            return kernel;
    }
    return NULL;
}

struct kernel *context_find(const struct call *call, const char *id, struct error *err)
{
    if (strcmp(id, JAVASCRIPT) == 0)
        return context_default(call, JAVASCRIPT, err);

    struct kernel *kernel = find_kernel(e2b_session(call), id);

    if (!kernel)
        error_set(err, ERROR_NOT_FOUND, "there is no context %.64s", id);
    return kernel;
}

static const char *usual_kernel(const struct session *session)
{
    return record_setting(session_record(session), "kernel");
}

/* `language` is NULL for the usual one. */
static struct kernel *start_kernel(struct session *session, const char *language, const char *cwd,
                                   struct error *err)
{
    AUTO_FREE char *spec_name =
        catalog_resolve(session_profile(session), language, usual_kernel(session), err);

    if (spec_name)
        return session_add_kernel(
            session, &(struct kernel_request){.spec_name = spec_name, .cwd = cwd}, err);

    /* It stays a 404, whose text the SDKs show. */
    if (err->kind == ERROR_NOT_FOUND)
        error_wrap(err, "the language \"%.64s\" is not supported by this gateway", language);
    return NULL;
}

struct kernel *context_default(const struct call *call, const char *language, struct error *err)
{
    struct session *session = e2b_session(call);
    const char *wanted = language ?: usual_kernel(session);
    struct kernel *kernel = wanted ? find_default(call->subject, wanted) : NULL;

    return kernel ?: start_kernel(session, wanted, NULL, err);
}

static bool answer_opened(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct lease *lease = lease_find(call->front, session_id(outcome->session));

    http_respond_json(call->request, 200, context_model(lease, outcome->kernel));
    return true;
}

/* The call's subject is the kernel's id. */
static void discard_context(const struct call *call)
{
    const struct e2b *e2b = call->front;
    const char *sandbox = http_request_header(call->request, "E2b-Sandbox-Id");
    struct lease *lease = lease_find(e2b, sandbox);
    struct kernel *kernel = find_kernel(ops_running(e2b->manager, sandbox), call->subject);

    if (lease)
        json_object_del(lease->contexts, call->subject);
    if (kernel)
        kernel_stop(kernel);
}

static const char *full_name(const char *language)
{
    if (language && strcmp(language, "js") == 0)
        return "javascript";
    return language && strcmp(language, "ts") == 0 ? "typescript" : language;
}

static bool open_context(struct lease *lease, struct http_request *request, json_t *wish,
                         struct error *err)
{
    struct kernel *kernel =
        start_kernel(lease_session(lease), json_string_value(json_object_get(wish, "language")),
                     json_string_value(json_object_get(wish, "cwd")), err);

    if (!kernel)
        return false;
    json_object_set(lease->contexts, kernel_id(kernel), wish);
    lease_save(lease);
    return later_answer(
        &(struct call){.request = request, .front = lease->e2b},
        ops_await_ready(lease->e2b->manager, lease_session(lease), kernel, OPS_READY_WAIT_S),
        (struct later){
            .answer = answer_opened, .undo = discard_context, .subject = kernel_id(kernel)});
}

static void trial_free(void *context)
{
    struct trial *trial = context;

    follower_free(trial->follower);
    json_decref(trial->wish);
    free(trial);
}

static void end_trial(const struct follower_end *end, void *context)
{
    struct trial *trial = context;
    struct lease *lease = lease_find(trial->e2b, trial->sandbox.text);
    const struct command_state *state = command_state(end->command);
    struct command *command = follower_command(trial->follower);
    struct error err;

    if (!lease || !lease_session(lease))
        http_respond_problem(trial->request, 502, "not_running", "the sandbox has ended");
    else if (state->status == COMMAND_FAILED)
        http_respond_problem(trial->request, 404, "not_found", "\"cwd\": %s", state->error);
    else if (!open_context(lease, trial->request, trial->wish, &err))
        http_respond_error(trial->request, &err);
    trial_free(trial);
    if (command)
        command_forget(command);
}

static bool create_context(const struct call *call, struct error *err)
{
    static const struct follower_handlers handlers = {.on_end = end_trial};
    struct lease *lease = call->subject;
    const char *language = NULL;
    const char *given = JAIL_HOME;

    if (!json_field_string(call->body, "language", &language, err) ||
        !json_field_string(call->body, "cwd", &given, err))
        return false;

    AUTO_FREE char *cwd = entry_resolve_path(entry_origin(call), given);
    if (path_beneath(JAIL_ROOT_HOME, cwd) && user_may_unseal(e2b_session(call)))
        return user_await_jail(call, NEED_UNSEALED_JAIL, create_context, err);

    AUTO_JSON json_t *wish = json_pack("{ss* ss}", "language", full_name(language), "cwd", cwd);
    if (strcmp(cwd, JAIL_HOME) == 0)
        return open_context(lease, call->request, wish, err);

    struct command_request request = {.actor = call->caller->name, .shell_text = "", .cwd = cwd};
    struct command *command = command_start(session_commands(e2b_session(call)), &request, err);
    if (!command)
        return false;

    struct trial *trial = alloc_zeroed(sizeof(*trial));
    *trial = (struct trial){
        .follower = follow_command(lease->e2b->loop, command, (struct transcript_cursor){0},
                                   &handlers, trial),
        .e2b = lease->e2b,
        .sandbox = lease->id,
        .request = call->request,
        .wish = TAKE(wish),
    };
    http_request_on_cancel(call->request, trial_free, trial);
    return true;
}

static bool list_contexts(const struct call *call, struct error *err)
{
    const struct session *session = e2b_session(call);
    const struct kernel *kernel;
    const struct kernel *scripts = find_default(call->subject, JAVASCRIPT);
    AUTO_FREE char *offered = catalog_resolve(session_profile(session), JAVASCRIPT, NULL, err);
    json_t *list = json_array();

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (!kernel_is_leaving(kernel) && kernel != scripts)
            json_array_append_new(list, context_model(call->subject, kernel));
    }

    /* Programs take the last for the one that they have just created. */
    if (scripts || offered)
        json_array_insert_new(
            list, MIN(json_array_size(list), 1),
            json_pack("{ss ss ss}", "id", JAVASCRIPT, "language", JAVASCRIPT, "cwd", JAIL_HOME));
    http_respond_json(call->request, 200, list);
    return true;
}

static bool restart_context(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;
    struct kernel *kernel = context_find(call, call->params[0], err);

    return kernel && ops_restart(e2b_session(call), call->caller, kernel, err) &&
           later_answer(call,
                        ops_await_ready(e2b->manager, e2b_session(call), kernel, OPS_READY_WAIT_S),
                        (struct later){0});
}

static bool delete_context(const struct call *call, struct error *err)
{
    const struct lease *lease = call->subject;

    if (strcmp(call->params[0], JAVASCRIPT) == 0 && !find_default(lease, JAVASCRIPT)) {
        http_respond_empty(call->request, 204);
        return true;
    }

    struct kernel *kernel = context_find(call, call->params[0], err);

    if (!kernel)
        return false;
    json_object_del(lease->contexts, kernel_id(kernel));
    return later_answer(
        call, ops_stop_kernel(e2b_session(call), call->caller, kernel, "kernel_stop", err),
        (struct later){0});
}

const struct route e2b_context_routes[] = {
    {"POST", "/contexts", ROUTE_JSON, create_context, NULL},
    {"GET", "/contexts", 0, list_contexts, NULL},
    {"POST", "/contexts/{id}/restart", 0, restart_context, NULL},
    {"DELETE", "/contexts/{id}", 0, delete_context, NULL},
    {0},
};
