/* The routes that edit and search a session's files. */

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

static bool answer_edit(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct edit_result *result = outcome->edit;
    AUTO_FREE char *path = home_spell(result->path);

    http_respond_json(call->request, 200,
                      json_pack("{ss sI sI}", "path", path, "replacements",
                                (json_int_t)result->replaced.count, "line",
                                (json_int_t)result->replaced.line));
    return true;
}

static void refuse_edit(const struct call *call, const struct outcome *outcome)
{
    file_answer_failure(call->request, outcome->failure);
}

static bool edit(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"path", "old", "new", "all", NULL};
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    return json_field_only(call->body, keys, err) && v1_find(call, &found, err) &&
           later_answer(call,
                        ops_edit_file(v1->manager, call->caller, &found, v1->options->profiles,
                                      call->body, err),
                        (struct later){.answer = answer_edit, .refuse = refuse_edit});
}

static bool answer_search(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200, json_incref(outcome->search));
    return true;
}

static bool search(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"pattern",     "path",        "glob", "literal",
                                       "ignore_case", "max_matches", NULL};
    struct session *session =
        json_field_only(call->body, keys, err) ? v1_find_running(call, err) : NULL;

    return session && later_answer(call, ops_search_files(session, call->caller, call->body, err),
                                   (struct later){.answer = answer_search});
}

V1_AWAKE(search)

const struct route v1_coding_routes[] = {
    {"POST", "/v1/sessions/{id}/edit", ROUTE_JSON, edit, &by_id},
    {"POST", "/v1/sessions/{id}/search", ROUTE_JSON, search_awake, &by_id},
    {0},
};
