#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/creation.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/public.h"

static void answer_model(struct http_request *request, int status, const struct session *session)
{
    http_respond_json(request, status, v1_session_model(session_record(session), session));
}

static json_t *model_of(const struct v1 *v1, const struct record *record)
{
    const struct session *session = manager_find_session(v1->manager, record->id.text);

    if (!session)
        return v1_session_model(record, NULL);
    return v1_session_model(session_record(session), session_is_ending(session) ? NULL : session);
}

/* Adds up to `limit` models, and leaves `*after` at the last, or at 0 if no more follow. */
static bool fill_page(const struct call *call, int64_t limit, int64_t *after, json_t *models,
                      struct error *err)
{
    const struct v1 *v1 = call->front;
    struct record_filter filter;

    if (!v1_read_session_filter(call, &filter, err))
        return false;
    for (;;) {
        AUTO_RECORD struct record record = {0};

        if (!record_load_next(v1->store, *after, &filter, &record, err)) {
            *after = 0;
            return err->kind == ERROR_NOT_FOUND;
        }
        if ((int64_t)json_array_size(models) == limit)
            return true;
        json_array_append_new(models, model_of(v1, &record));
        *after = record.key;
    }
}

static bool list_sessions(const struct call *call, struct error *err)
{
    AUTO_JSON json_t *models = json_array();
    int64_t limit = DEFAULT_PAGE;
    int64_t after = 0;

    if (!v1_query_integer(call, "limit", 1, MAX_PAGE, &limit, err) ||
        !v1_query_integer(call, "after", 0, INT64_MAX, &after, err) ||
        !fill_page(call, limit, &after, models, err))
        return false;
    http_respond_json(call->request, 200,
                      json_pack("{sO so?}", "sessions", models, "next",
                                after ? json_sprintf("%lld", (long long)after) : NULL));
    return true;
}

static bool get_session(const struct call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;
    http_respond_json(call->request, 200, v1_session_model(found.record, found.session));
    return true;
}

static bool delete_session(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    return v1_find(call, &found, err) &&
           later_answer(call, ops_delete(v1->manager, call->caller, found.record, err),
                        (struct later){0});
}

static bool answer_stopped(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    if (get_session(call, err))
        return true;
    if (err->kind != ERROR_NOT_FOUND)
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool stop_session(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"delete_if_empty", "variables", NULL};
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    bool deletes_if_empty = false;
    bool saves = true;

    if (!v1_find(call, &found, err) || !json_field_only(call->body, keys, err) ||
        !json_field_bool(call->body, "delete_if_empty", &deletes_if_empty, err) ||
        !json_field_bool(call->body, "variables", &saves, err))
        return false;

    enum stop_kind kind = deletes_if_empty ? STOP_AND_DELETE_IF_EMPTY
                          : saves          ? STOP_AND_SAVE
                                           : STOP_AND_KEEP;
    return later_answer(
        call, ops_stop(v1->manager, call->caller, found.record, kind, "a client stopped it", err),
        (struct later){.answer = answer_stopped});
}

static bool read_kernel_name(const struct call *call, const char **name, struct error *err)
{
    static const char *const keys[] = {"kernel", NULL};

    return json_field_only(call->body, keys, err) &&
           json_field_string(call->body, "kernel", name, err);
}

static bool interrupt_session(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);
    const char *name = NULL;
    struct kernel *chosen = NULL;

    if (!session || !read_kernel_name(call, &name, err) ||
        (name && !session_find_kernel(session, name, &chosen, err)))
        return false;
    if ((chosen || !name) && !ops_interrupt(session, call->caller, chosen, err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool answer_restarted(const struct call *call, const struct outcome *outcome,
                             struct error *err)
{
    answer_model(call->request, 200, outcome->session);
    return true;
}

static bool restart_session(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"kernel", "replay", NULL};
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    const char *name = NULL;
    bool replays = false;

    if (!v1_find(call, &found, err) || !json_field_only(call->body, keys, err) ||
        !json_field_string(call->body, "kernel", &name, err) ||
        !json_field_bool(call->body, "replay", &replays, err))
        return false;

    struct pending *stopping = ops_await_resumable(v1->manager, found.record->id.text);
    if (stopping)
        return later_answer(call, stopping, (struct later){.again = restart_session});

    const struct profiles *profiles = v1->options->profiles;
    struct kernel *chosen = NULL;

    if (!(name ? ops_resume(v1->manager, call->caller, &found, profiles, name, err) != NULL
               : ops_resume_as_usual(v1->manager, call->caller, &found, profiles, err)) ||
        !session_find_kernel(found.session, name, &chosen, err) ||
        !ops_restart(found.session, call->caller, name ? chosen : NULL, err))
        return false;
    if (replays) {
        v1_replay(call, found.session, name ? chosen : NULL);
        return true;
    }
    return later_answer(call, ops_await_ready(v1->manager, found.session, chosen, OPS_READY_WAIT_S),
                        (struct later){.answer = answer_restarted});
}

static const struct listing_form list_form = {
    .items = "sessions",
    .cursor = "after",
    .default_page = DEFAULT_PAGE,
    .max_page = MAX_PAGE,
};
static const struct placement as_list = {.listing = &list_form};

const struct route v1_session_routes[] = {
    {"POST", "/v1/sessions", ROUTE_JSON, v1_create, &as_new_session},
    {"GET", "/v1/sessions", 0, list_sessions, &as_list},
    {"GET", "/v1/sessions/{id}", 0, get_session, &by_id},
    {"DELETE", "/v1/sessions/{id}", 0, delete_session, &by_id},
    {"POST", "/v1/sessions/{id}/stop", ROUTE_JSON, stop_session, &by_id},
    {"POST", "/v1/sessions/{id}/interrupt", ROUTE_JSON, interrupt_session, &by_id},
    {"POST", "/v1/sessions/{id}/restart", ROUTE_JSON, restart_session, &by_id},
    {0},
};
