/* A volume's files, reached with no sandbox. Its paths start at its own top, which is "/". */

#include <string.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/intake.h"
#include "gateway/fronts/e2b/listing.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

/* What a call is about. Starts as {0}. */
struct site {
    struct workspace workspace;
    char *path; /* as the workspace takes it */
    int64_t mode;
    bool is_forced;
};

static void site_clear(struct site *site)
{
    workspace_clear(&site->workspace);
    free(site->path);
}

#define AUTO_SITE CLEANUP(site_clear)

static bool find_site(const struct call *call, struct site *site, struct error *err)
{
    const struct e2b *e2b = call->front;
    const char *given = http_request_query(call->request, "path") ?: "";
    AUTO_FREE char *normal = path_resolve("/", given);
    const struct profile *profile =
        owner_choose_profile(call->caller, e2b->options.profiles, NULL, err);

    site->mode = -1;
    site->path = home_spell(normal + 1);
    site->is_forced = strcasecmp(http_request_query(call->request, "force") ?: "", "true") == 0;
    if (!given[0])
        return error_set(err, ERROR_INVALID, "\"path\" is required");
    if (!profile ||
        !argument_read_integer("mode", http_request_query(call->request, "mode"), 0, ACCESSPERMS,
                               &site->mode, err) ||
        !named_locate(manager_workspaces(e2b->manager), call->caller->name, call->params[0],
                      &site->workspace, err))
        return false;
    site->workspace.limit_bytes = profile->limits.disk_mb * (int64_t)MIB;
    return true;
}

static json_t *time_of(struct timespec time)
{
    return json_string(
        clock_format(file_entry_modified_us(&(struct file_entry){.status.st_mtim = time})).text);
}

static json_t *stat_model(const struct file_entry *entry)
{
    const struct stat *status = &entry->status;
    const char *type = file_entry_type(entry);
    AUTO_FREE char *path = path_resolve("/", entry->path);

    return json_pack("{so so ss sI si si si so so so so*}", "name",
                     json_lossy_string(entry->path[0] ? file_entry_name(entry) : "/"), "path",
                     json_lossy_string(path), "type", strcmp(type, "other") == 0 ? "unknown" : type,
                     "size", (json_int_t)status->st_size, "mode",
                     (int)(status->st_mode & ACCESSPERMS), "uid", JAIL_UID, "gid", JAIL_GID,
                     "atime", time_of(status->st_atim), "mtime", time_of(status->st_mtim), "ctime",
                     time_of(status->st_ctim), "target",
                     entry->link_target ? json_lossy_string(entry->link_target) : NULL);
}

static void refuse(const struct call *call, const struct outcome *outcome)
{
    file_answer_failure(call->request, outcome->failure);
}

static bool answer_entry(const struct call *call, const struct outcome *outcome, struct error *err)
{
    bool is_made = strcmp(http_request_method(call->request), "POST") == 0;

    http_respond_json(call->request, is_made ? 201 : 200, stat_model(outcome->files->entries));
    return true;
}

static bool start(const struct call *call, struct file_request request, struct later later,
                  struct error *err)
{
    AUTO_SITE struct site site = {0};

    if (!find_site(call, &site, err))
        return false;
    request.path = site.path;
    later.refuse = later.refuse ?: refuse;
    if (request.action != FILE_STAT)
        ops_audit_file_change(
            (struct audit_subject){.actor = call->caller->name, .owner = call->caller->name},
            (struct file_change){request.action == FILE_DELETE ? "DELETE" : "POST", site.path,
                                 .workspace = call->params[0]});
    return later_answer(call, ops_file_task(&site.workspace, &request, err), later);
}

static bool describe(const struct call *call, struct error *err)
{
    return start(call, (struct file_request){.action = FILE_STAT},
                 (struct later){.answer = answer_entry}, err);
}

static bool set_mode(const struct call *call, int64_t mode, struct error *err)
{
    return start(call, (struct file_request){.action = FILE_CHMOD, .mode = (mode_t)mode},
                 (struct later){.answer = answer_entry}, err);
}

/* Every file is the sandbox's user's, so "uid" and "gid" change nothing. */
static bool update(const struct call *call, struct error *err)
{
    int64_t mode = -1;

    return json_field_integer(call->body, "mode", 0, ACCESSPERMS, &mode, err) &&
           (mode < 0 ? describe(call, err) : set_mode(call, mode, err));
}

static bool remove_tree(const struct call *call, struct error *err)
{
    return start(call, (struct file_request){.action = FILE_DELETE, .is_recursive = true},
                 (struct later){0}, err);
}

static bool answer_made(const struct call *call, const struct outcome *outcome, struct error *err)
{
    AUTO_SITE struct site site = {0};

    if (!find_site(call, &site, err))
        return false;
    if (!outcome->files->is_new && !site.is_forced)
        return error_set(err, ERROR_CONFLICT, "\"/%.512s\" already exists", site.path);
    return site.mode < 0 ? answer_entry(call, outcome, err) : set_mode(call, site.mode, err);
}

static bool make_directory(const struct call *call, struct error *err)
{
    return start(call, (struct file_request){.action = FILE_MKDIR},
                 (struct later){.answer = answer_made}, err);
}

static bool list(const struct call *call, struct error *err)
{
    AUTO_SITE struct site site = {0};
    struct listing_plan plan = {.workspace = &site.workspace, .depth = 1, .describe = stat_model};

    if (!find_site(call, &site, err) ||
        !argument_read_integer("depth", http_request_query(call->request, "depth"), 0, UINT32_MAX,
                               &plan.depth, err))
        return false;
    plan.path = site.path;
    return listing_answer(call->request, &plan, err);
}

static bool read_file(const struct call *call, struct error *err)
{
    AUTO_SITE struct site site = {0};

    return find_site(call, &site, err) &&
           file_download_answer(&(struct call){.request = call->request, .path = site.path},
                                &site.workspace, NULL, err);
}

static json_t *describe_written(const struct file_entry *entry, const struct string_list *labels)
{
    return stat_model(entry);
}

static void answer_written(struct http_request *request, json_t *models)
{
    http_respond_json(request, 201, json_incref(json_array_get(models, 0)));
}

static bool take_file(const struct call *call, struct error *err)
{
    AUTO_SITE struct site site = {0};
    struct upload_body *upload_body =
        find_site(call, &site, err)
            ? upload_body_new(NULL, http_request_header(call->request, "Content-Encoding"), err)
            : NULL;

    if (upload_body)
        intake_start(call->request, upload_body,
                     &(struct intake_plan){.e2b = call->front,
                                           .owner = call->caller,
                                           .workspace = &site.workspace,
                                           .volume = call->params[0],
                                           .path = site.path,
                                           .mode = site.mode,
                                           .describe = describe_written,
                                           .answer = answer_written});
    return upload_body != NULL;
}

static bool refuse_existing(const struct call *call, const struct outcome *outcome,
                            struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "\"/%.512s\" already exists: replace it with force",
                     outcome->files->entries->path);
}

static void take_if_absent(const struct call *call, const struct outcome *outcome)
{
    struct error err = *outcome->failure;

    if (err.kind != ERROR_NOT_FOUND || !take_file(call, &err))
        file_answer_failure(call->request, &err);
}

static bool write_file(const struct call *call, struct error *err)
{
    AUTO_SITE struct site site = {0};

    if (!find_site(call, &site, err))
        return false;
    return site.is_forced
               ? take_file(call, err)
               : start(call, (struct file_request){.action = FILE_STAT},
                       (struct later){.answer = refuse_existing, .refuse = take_if_absent}, err);
}

const struct route e2b_volume_content_routes[] = {
    {"GET", "/volumecontent/{id}/path", 0, describe, &by_workspace},
    {"PATCH", "/volumecontent/{id}/path", ROUTE_JSON, update, &by_workspace},
    {"DELETE", "/volumecontent/{id}/path", 0, remove_tree, &by_workspace},
    {"GET", "/volumecontent/{id}/dir", 0, list, &by_workspace},
    {"POST", "/volumecontent/{id}/dir", 0, make_directory, &by_workspace},
    {"GET", "/volumecontent/{id}/file", 0, read_file, &by_workspace},
    {"PUT", "/volumecontent/{id}/file", 0, write_file, &by_workspace},
    {0},
};
