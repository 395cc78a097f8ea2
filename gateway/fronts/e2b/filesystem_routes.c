/* Describing, making, moving and removing names. */

#include <errno.h>
#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/listing.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "sessions/session/public.h"

static bool answer_entry(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200,
                      json_pack("{so}", "entry", entry_model(outcome->files->entries)));
    return true;
}

static bool answer_directory(const struct call *call, const struct outcome *outcome,
                             struct error *err)
{
    if (outcome->files->is_new)
        return answer_entry(call, outcome, err);
    http_respond_problem(call->request, 409, "already_exists", "the directory already exists");
    return true;
}

static bool answer_removed(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    http_respond_json(call->request, 200, json_object());
    return true;
}

static bool is_absent(const struct error *failure)
{
    return failure->kind == ERROR_NOT_FOUND || failure->errnum == ENOTDIR;
}

static void refuse(const struct call *call, const struct outcome *outcome)
{
    file_answer_failure(call->request, outcome->failure);
}

static void refuse_description(const struct call *call, const struct outcome *outcome)
{
    if (is_absent(outcome->failure))
        http_respond_problem(call->request, 404, "not_found", "%s", outcome->failure->message);
    else
        refuse(call, outcome);
}

static void refuse_removal(const struct call *call, const struct outcome *outcome)
{
    if (is_absent(outcome->failure))
        http_respond_json(call->request, 200, json_object());
    else
        refuse(call, outcome);
}

static const struct later answers[] = {
    [FILE_STAT] = {.answer = answer_entry, .refuse = refuse_description},
    [FILE_MKDIR] = {.answer = answer_directory, .refuse = refuse},
    [FILE_MOVE] = {.answer = answer_entry, .refuse = refuse},
    [FILE_DELETE] = {.answer = answer_removed, .refuse = refuse_removal},
};

/* The audit log names a change by the method that /v1 has for it. */
static void record_change(const struct call *call, const struct file_request *request)
{
    const char *method = request->action == FILE_DELETE ? "DELETE" : "POST";

    ops_audit_file_change(e2b_audit_subject(call),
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
    return later_answer(call, ops_file_task(&workspace, &request, err), answers[request.action]);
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
