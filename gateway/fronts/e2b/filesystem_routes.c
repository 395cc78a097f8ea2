/* Describing, making, moving and removing names. */

#include <errno.h>
#include <stdlib.h>

#include "gateway/fronts/common/action.h"
#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/file_wait.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/listing.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "sessions/workspace/files.h"

static void answer(struct http_request *request, enum file_action action,
                   const struct file_result *result, const struct error *err)
{
    bool is_absent = err && (err->kind == ERROR_NOT_FOUND || err->errnum == ENOTDIR);

    if (action == FILE_DELETE && (!err || is_absent))
        http_respond_json(request, 200, json_object());
    else if (action == FILE_STAT && is_absent)
        http_respond_problem(request, 404, "not_found", "%s", err->message);
    else if (err)
        file_answer_failure(request, err);
    else if (action == FILE_MKDIR && !result->is_new)
        http_respond_problem(request, 409, "already_exists", "the directory already exists");
    else
        http_respond_json(request, 200, json_pack("{so}", "entry", entry_model(result->entries)));
}

/* The audit log names a change by the method that /v1 has for it. */
static void record_change(const struct call *call, const struct file_request *request)
{
    const char *method = request->action == FILE_DELETE ? "DELETE" : "POST";

    action_note_file_change(e2b_audit_subject(call),
                            (struct file_change){method, request->path, .to = request->to});
}

static bool start(const struct call *call, const char *key, struct file_request request,
                  struct error *err)
{
    AUTO_FREE char *path = entry_read_path(call, key, err);
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);

    if (!path)
        return false;
    request.path = path;
    if (request.action != FILE_STAT)
        record_change(call, &request);
    return file_wait_start(call->request, &workspace, &request, answer, err);
}

static bool describe(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_STAT}, err);
}

static bool make_directory(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_MKDIR}, err);
}

static bool move(const struct call *call, struct error *err)
{
    AUTO_FREE char *to = entry_read_path(call, "destination", err);
    struct file_request request = {.action = FILE_MOVE, .to = to, .overwrites = true};

    return to && start(call, "source", request, err);
}

static bool remove_tree(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_DELETE, .is_recursive = true},
                 err);
}

const struct route e2b_filesystem_routes[] = {
    {"POST", "/filesystem.Filesystem/Stat", ROUTE_JSON, describe, NULL},
    {"POST", "/filesystem.Filesystem/ListDir", ROUTE_JSON, e2b_list_directory, NULL},
    {"POST", "/filesystem.Filesystem/MakeDir", ROUTE_JSON, make_directory, NULL},
    {"POST", "/filesystem.Filesystem/Move", ROUTE_JSON, move, NULL},
    {"POST", "/filesystem.Filesystem/Remove", ROUTE_JSON, remove_tree, NULL},
    {0},
};
