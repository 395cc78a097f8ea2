/* Describing, making, moving and removing names. */

#include <errno.h>
#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/listing.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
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

static bool describe_moved(const struct call *call, struct error *err);

/* At E2B, /tmp and the home are on one file system. The call's subject is the sandbox's id. */
static void refuse_move(const struct call *call, const struct outcome *outcome)
{
    struct call own = *call;
    struct error err = *outcome->failure;

    own.subject = lease_find(call->front, call->subject);
    if (err.kind == ERROR_CONFLICT && err.errnum == EXDEV && own.subject && e2b_session(&own)) {
        AUTO_FREE char *from = entry_read_path(&own, "source", &err);
        AUTO_FREE char *to = entry_read_path(&own, "destination", &err);

        if (later_answer(call, ops_move_across(e2b_session(&own), call->caller, from, to, &err),
                         (struct later){.again = describe_moved, .subject = call->subject}))
            return;
    }
    file_answer_failure(call->request, &err);
}

static const struct later answers[] = {
    [FILE_STAT] = {.answer = answer_entry, .refuse = refuse_description},
    [FILE_MKDIR] = {.answer = answer_directory, .refuse = refuse},
    [FILE_MOVE] = {.answer = answer_entry, .refuse = refuse_move},
    [FILE_DELETE] = {.answer = answer_removed, .refuse = refuse_removal},
};

/* The audit log names a change by the method that /v1 has for it. */
static void record_change(const struct call *call, const struct file_request *request)
{
    const char *method = request->action == FILE_DELETE ? "DELETE" : "POST";

    ops_audit_file_change(e2b_audit_subject(call),
                          (struct file_change){method, request->path, .to = request->to});
}

/* `handler` is the one that called. */
static bool start(const struct call *call, const char *key, struct file_request request,
                  call_handler *handler, struct error *err)
{
    struct session *session = e2b_session(call);
    AUTO_FREE char *path = entry_read_path(call, key, err);
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);
    struct later later = answers[request.action];
    enum jail_need need;

    if (!path)
        return false;
    if (entry_must_wait(session, path, request.action != FILE_STAT, &need) ||
        (request.to && entry_must_wait(session, request.to, true, &need)))
        return user_await_jail(call, need, handler, err);
    request.path = path;
    request.wants_details = true;
    later.subject = session_id(session);
    if (request.action != FILE_STAT)
        record_change(call, &request);
    return later_answer(call, ops_file_task(&workspace, &request, err), later);
}

static bool describe(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_STAT}, describe, err);
}

static bool describe_destination(const struct call *call, struct error *err)
{
    return start(call, "destination", (struct file_request){.action = FILE_STAT},
                 describe_destination, err);
}

static bool describe_moved(const struct call *call, struct error *err)
{
    struct call own = *call;

    own.subject = lease_find(call->front, call->subject);
    return own.subject && e2b_session(&own)
               ? describe_destination(&own, err)
               : error_set(err, ERROR_CONFLICT, "the sandbox has ended");
}

static bool make_directory(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_MKDIR}, make_directory, err);
}

static bool move(const struct call *call, struct error *err)
{
    AUTO_FREE char *to = entry_read_path(call, "destination", err);
    struct file_request request = {.action = FILE_MOVE, .to = to, .overwrites = true};

    return to && start(call, "source", request, move, err);
}

static bool remove_tree(const struct call *call, struct error *err)
{
    return start(call, "path", (struct file_request){.action = FILE_DELETE, .is_recursive = true},
                 remove_tree, err);
}

static bool list(const struct call *call, struct error *err)
{
    AUTO_FREE char *path = entry_read_path(call, "path", err);
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);
    struct listing_plan plan = {.workspace = &workspace,
                                .path = path,
                                .depth = 1,
                                .wants_details = true,
                                .member = "entries",
                                .describe = entry_model};
    enum jail_need need;

    if (!path || !json_field_integer(call->body, "depth", 0, UINT32_MAX, &plan.depth, err))
        return false;
    return entry_must_wait(e2b_session(call), path, false, &need)
               ? user_await_jail(call, need, list, err)
               : listing_answer(call->request, &plan, err);
}

const struct route e2b_filesystem_routes[] = {
    {"POST", "/filesystem.Filesystem/Stat", ROUTE_JSON, describe, NULL},
    {"POST", "/filesystem.Filesystem/ListDir", ROUTE_JSON, list, NULL},
    {"POST", "/filesystem.Filesystem/MakeDir", ROUTE_JSON, make_directory, NULL},
    {"POST", "/filesystem.Filesystem/Move", ROUTE_JSON, move, NULL},
    {"POST", "/filesystem.Filesystem/Remove", ROUTE_JSON, remove_tree, NULL},
    {0},
};
