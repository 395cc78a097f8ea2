#include <sodium.h>
#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/files.h"
#include "gateway/fronts/v1/front.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "gateway/http/target.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/utf8.h"
#include "sessions/kernel/public.h"
#include "sessions/policy/public.h"

/* NULL for a path that JSON can hold as it is. */
static json_t *url_path(const char *path)
{
    AUTO_FREE char *escaped = utf8_is_valid(bytes_of(path)) ? NULL : http_target_escape_path(path);

    return escaped ? json_string(escaped) : NULL;
}

json_t *v1_files_entry(const struct file_entry *entry)
{
    json_int_t size = S_ISREG(entry->status.st_mode) ? entry->status.st_size : 0;
    AUTO_FREE char *path = home_spell(entry->path);
    AUTO_FREE char *mode = alloc_format("%03o", entry->status.st_mode & 0777);
    const char *target = entry->link_target;

    return json_pack("{so so so* ss sI ss ss so* so*}", "name",
                     json_lossy_string(file_entry_name(entry)), "path", json_lossy_string(path),
                     "url_path", url_path(path), "type", file_entry_type(entry), "size", size,
                     "modified_at", clock_format(file_entry_modified_us(entry)).text, "mode", mode,
                     "target", target ? json_lossy_string(target) : NULL, "url_target",
                     target ? url_path(target) : NULL);
}

bool v1_files_read_mode(const char *digits, mode_t *mode, struct error *err)
{
    digits += strlen(digits) == 4 && digits[0] == '0';
    if (strlen(digits) != 3 || strspn(digits, "01234567") != 3)
        return error_set(err, ERROR_INVALID,
                         "\"mode\" must be three octal digits, such as \"755\"");
    *mode = (mode_t)strtoul(digits, NULL, 8);
    return true;
}

/* In hexadecimal, because a name need not be UTF-8. */
json_t *v1_files_cursor(const struct file_result *result)
{
    char hex[2 * NAME_MAX + 1];

    if (!result->next)
        return json_null();
    return json_string(sodium_bin2hex(hex, sizeof(hex), (const unsigned char *)result->next,
                                      strlen(result->next)));
}

bool v1_files_read_page(const struct call *call, struct v1_page *page, struct error *err)
{
    const char *cursor = http_request_query(call->request, "after") ?: "";
    int64_t limit = DEFAULT_FILE_PAGE;

    *page = (struct v1_page){0};
    if (!v1_query_integer(call, "limit", 1, MAX_FILE_PAGE, &limit, err))
        return false;
    if (sodium_hex2bin((unsigned char *)page->after, NAME_MAX, cursor, strlen(cursor), NULL, NULL,
                       NULL) < 0)
        return error_set(err, ERROR_INVALID, "\"after\" must be the \"next\" of an earlier page");
    page->request = (struct file_request){
        .action = FILE_LIST, .path = call->path, .after = page->after, .limit = (size_t)limit};
    return true;
}

static json_t *listing_model(const struct file_result *result)
{
    json_t *files = json_array();

    for (size_t i = 0; i < result->count; i++)
        json_array_append_new(files, v1_files_entry(&result->entries[i]));
    return json_pack("{so so}", "files", files, "next", v1_files_cursor(result));
}

static bool answer_page(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200, listing_model(outcome->files));
    return true;
}

static bool answer_entry(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct file_result *result = outcome->files;

    http_respond_json(call->request, result->is_new ? 201 : 200, v1_files_entry(result->entries));
    return true;
}

static void refuse(const struct call *call, const struct outcome *outcome)
{
    file_answer_failure(call->request, outcome->failure);
}

static bool start(const struct call *call, const struct workspace *workspace,
                  const struct file_request *request, struct error *err)
{
    struct later later = {.refuse = refuse};

    if (request->action != FILE_DELETE)
        later.answer = request->action == FILE_LIST ? answer_page : answer_entry;
    return later_answer(call, ops_file_task(workspace, request, err), later);
}

static bool list(const struct call *call, const struct workspace *workspace, struct error *err)
{
    struct v1_page page;

    return v1_files_read_page(call, &page, err) && start(call, workspace, &page.request, err);
}

static bool get(const struct call *call, const struct workspace *workspace, struct error *err)
{
    struct file_request request = {.action = FILE_STAT, .path = call->path};
    bool describes = false;

    if (!v1_query_switch(call, "stat", &describes, err) ||
        !v1_query_switch(call, "follow", &request.follows, err))
        return false;
    return describes ? start(call, workspace, &request, err)
                     : file_download_answer(call, workspace, list, err);
}

static bool make_link(const struct call *call, const struct workspace *workspace, struct error *err)
{
    static const char *const keys[] = {"action", "target", "url_target", "overwrite", NULL};
    struct file_request request = {.action = FILE_LINK, .path = call->path};
    const char *encoded = NULL;

    if (!json_field_only(call->body, keys, err) ||
        !json_field_string(call->body, "target", &request.target, err) ||
        !json_field_string(call->body, "url_target", &encoded, err) ||
        !json_field_bool(call->body, "overwrite", &request.overwrites, err))
        return false;

    AUTO_FREE char *decoded = encoded ? http_target_decode(bytes_of(encoded), err) : NULL;

    if (encoded && !decoded)
        return error_wrap(err, "\"url_target\"");
    request.target = decoded ?: request.target;
    if (!request.target || request.target[0] == '\0' || strlen(request.target) >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "a link needs a \"target\" of 1 to %d bytes",
                         PATH_MAX - 1);
    return start(call, workspace, &request, err);
}

static bool read_action(json_t *body, const char *action, struct file_request *request,
                        struct error *err)
{
    static const char *const mkdir_keys[] = {"action", NULL};
    static const char *const chmod_keys[] = {"action", "mode", NULL};
    static const char *const move_keys[] = {"action", "to", "overwrite", NULL};
    const char *digits = "";

    if (strcmp(action, "mkdir") == 0) {
        request->action = FILE_MKDIR;
        return json_field_only(body, mkdir_keys, err);
    }
    if (strcmp(action, "chmod") == 0) {
        request->action = FILE_CHMOD;
        return json_field_only(body, chmod_keys, err) &&
               json_field_string(body, "mode", &digits, err) &&
               v1_files_read_mode(digits, &request->mode, err);
    }
    if (!json_field_only(body, move_keys, err))
        return false;
    if (strcmp(action, "move") != 0)
        return error_set(
            err, ERROR_INVALID,
            "\"action\" must be \"move\", \"mkdir\", \"link\" or \"chmod\"; to upload a "
            "file, use PUT");
    request->action = FILE_MOVE;
    return json_field_require(body, "to", err) &&
           json_field_string(body, "to", &request->to, err) &&
           json_field_bool(body, "overwrite", &request->overwrites, err);
}

static bool act(const struct call *call, const struct workspace *workspace, struct error *err)
{
    struct file_request request = {.path = call->path};
    const char *action = "";

    if (!json_field_string(call->body, "action", &action, err))
        return false;
    if (strcmp(action, "link") == 0)
        return make_link(call, workspace, err);
    return read_action(call->body, action, &request, err) && start(call, workspace, &request, err);
}

bool v1_files_serve(const struct call *call, const struct workspace *workspace,
                    struct audit_subject subject, const char *name, struct error *err)
{
    const char *method = http_request_method(call->request);
    const char *to = json_string_value(json_object_get(call->body, "to"));
    struct file_request request = {.action = FILE_DELETE, .path = call->path};

    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        ops_audit_file_change(subject, (struct file_change){method, call->path, to, name});
    if (strcmp(method, "PUT") == 0)
        return v1_files_upload(call, workspace, err);
    if (strcmp(method, "POST") == 0)
        return act(call, workspace, err);
    if (strcmp(method, "DELETE") == 0)
        return v1_query_switch(call, "recursive", &request.is_recursive, err) &&
               start(call, workspace, &request, err);
    return get(call, workspace, err);
}

/* A second slash after "files" begins an absolute path, if that is in a mount. Some proxies merge
 * slashes, so there is a parameter too. */
static char *read_path(const struct call *call, const struct profile *profile, struct error *err)
{
    const char *session = strstr(http_request_path(call->request), "/sessions/");
    const char *files = session ? strstr(session, "/files/") : NULL;
    AUTO_FREE char *absolute = alloc_format("/%s", call->path);
    bool is_absolute = false;

    if (!v1_query_switch(call, "absolute", &is_absolute, err))
        return NULL;
    if (files && bytes_starts_with(bytes_of(files), "/files//"))
        is_absolute |= workspace_is_mounted(profile, absolute);
    return is_absolute ? TAKE(absolute) : alloc_string(call->path);
}

static bool serve_session_files(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;

    const struct profile *profile = found_profile(&found, v1->options->profiles);
    AUTO_FREE char *path = read_path(call, profile, err);
    struct call resolved = *call;

    if (!path)
        return false;
    resolved.path = path;

    AUTO_WORKSPACE struct workspace workspace =
        ops_workspace_for(v1->manager, &found, profile, path);

    if (found.session)
        session_touch(found.session);

    struct audit_subject subject = audit_on(found.record, call->caller->name);
    return v1_files_serve(&resolved, &workspace, subject, found.record->workspace, err);
}

static const char *access_name(enum jail_mount_kind kind)
{
    return kind == JAIL_MOUNT_READ_ONLY ? "ro" : kind == JAIL_MOUNT_READ_WRITE ? "rw" : "cow";
}

static bool list_mounts(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;

    const struct profile *profile = found_profile(&found, v1->options->profiles);
    json_t *mounts = json_array();

    for (size_t i = 0; profile && i < profile->mounts.count; i++) {
        const struct jail_mount *mount = &profile->mounts.items[i];

        json_array_append_new(mounts, json_pack("{so ss}", "path", json_lossy_string(mount->jail),
                                                "access", access_name(mount->kind)));
    }

    AUTO_FREE char *start = profile ? kernel_working_directory(found.record, profile) : NULL;
    http_respond_json(call->request, 200,
                      json_pack("{so so*}", "mounts", mounts, "working_directory",
                                start ? json_lossy_string(start) : NULL));
    return true;
}

const struct route v1_file_routes[] = {
    {"GET", "/v1/sessions/{id}/files/{path...}", 0, serve_session_files, &by_id},
    {"PUT", "/v1/sessions/{id}/files/{path...}", 0, serve_session_files, &by_id},
    {"POST", "/v1/sessions/{id}/files/{path...}", ROUTE_JSON, serve_session_files, &by_id},
    {"DELETE", "/v1/sessions/{id}/files/{path...}", 0, serve_session_files, &by_id},
    {"GET", "/v1/sessions/{id}/mounts", 0, list_mounts, &by_id},
    {0},
};
