/* Links to a session's files, for people who have no token. */

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/file_link.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

static struct workspace workspace_for(const struct v1 *v1, const struct found *found)
{
    return workspace_of(manager_workspaces(v1->manager), found->record,
                        found_profile(found, v1->options->profiles));
}

static bool read_expiry(const struct call *call, int64_t *expires_s, struct error *err)
{
    *expires_s = LINK_DEFAULT_EXPIRY_S;
    return json_field_integer(call->body, "expires_s", 1, LINK_LONGEST_EXPIRY_S, expires_s, err);
}

static bool answer_link(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct previews *previews = v1->options->previews;
    AUTO_FREE char *base_url =
        alloc_substring(v1->sessions_url, strlen(v1->sessions_url) - strlen("/v1/sessions"));
    AUTO_FREE char *base = file_link_base(previews, call->request, base_url);
    int64_t expires_s;
    json_t *link = read_expiry(call, &expires_s, err)
                       ? file_link_new(previews, base, call->caller, call->params[0],
                                       outcome->files->entries, expires_s, err)
                       : NULL;

    if (!link)
        return false;
    http_response_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 201, link);
    return true;
}

static bool create_link(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"path", "expires_s", NULL};
    const struct v1 *v1 = call->front;
    const char *path = "";
    AUTO_FOUND struct found found = {0};

    if (!v1->options->previews)
        return error_set(err, ERROR_UNSUPPORTED, "links need the gateway of `cellblock serve`");
    if (!json_field_only(call->body, keys, err) || !json_field_require(call->body, "path", err) ||
        !json_field_string(call->body, "path", &path, err) ||
        !read_expiry(call, &(int64_t){0}, err) || !v1_find(call, &found, err))
        return false;

    AUTO_WORKSPACE struct workspace workspace = workspace_for(v1, &found);
    return later_answer(call, file_link_find(&workspace, path, err),
                        (struct later){.answer = answer_link});
}

static bool download(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    const char *grant = http_request_query(call->request, FILE_LINK_GRANT_NAME);
    AUTO_FREE char *path = alloc_format("/%s", call->path);
    AUTO_FOUND struct found found = {0};
    struct owner *maker = NULL;
    int64_t expires_us = 0;

    if (grant && v1->options->previews && ops_find(v1->manager, NULL, call->params[0], &found, err))
        maker = link_grant_check(v1->options->previews, found.record, path, grant, &expires_us);
    if (!maker)
        access_record_failure(call->request, grant != NULL);
    if (!maker || expires_us <= clock_wall_us()) {
        http_respond_problem(call->request, 401, "unauthorized", "the link %s: ask for a new one",
                             maker ? "has expired" : "is wrong, or was revoked");
        return true;
    }
    if (!http_request_tag_connection(call->request, maker))
        return true;

    AUTO_WORKSPACE struct workspace workspace = workspace_for(v1, &found);
    return file_download_answer(&(struct call){.request = call->request, .path = path}, &workspace,
                                NULL, err);
}

const struct route v1_download_routes[] = {
    {"POST", "/v1/sessions/{id}/downloads", ROUTE_JSON, create_link, &by_id},
    {"GET", "/v1/sessions/{id}/downloads/{path...}", ROUTE_PUBLIC, download, &by_id},
    {0},
};
