/* Reading and writing whole files. */

#include <stdlib.h>

#include "gateway/fronts/common/file_download.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/intake.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/users.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/session/public.h"
#include "sessions/workspace/public.h"

static json_t *describe_written(const struct file_entry *entry, const struct string_list *labels)
{
    AUTO_FREE char *path = path_resolve(JAIL_HOME, entry->path);

    return json_pack("{so so ss so*}", "name", json_lossy_string(file_entry_name(entry)), "path",
                     json_lossy_string(path), "type", "file", "metadata", entry_metadata(labels));
}

static void answer_written(struct http_request *request, json_t *models)
{
    http_respond_json(request, 200, json_incref(models));
}

static bool write_files(const struct call *call, struct error *err)
{
    const char *path = http_request_query(call->request, "path");
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);
    AUTO_STRINGS struct string_list labels = {0};

    if (!entry_read_metadata(call->request, &labels, err))
        return false;

    struct upload_body *upload_body =
        upload_body_new(http_request_header(call->request, "Content-Type"),
                        http_request_header(call->request, "Content-Encoding"), err);

    if (upload_body)
        intake_start(call->request, upload_body,
                     &(struct intake_plan){.e2b = call->front,
                                           .owner = call->caller,
                                           .workspace = &workspace,
                                           .sandbox = session_id(e2b_session(call)),
                                           .path = path && path[0] ? path : NULL,
                                           .origin = entry_origin(call),
                                           .labels = &labels,
                                           .mode = -1,
                                           .describe = describe_written,
                                           .answer = answer_written});
    return upload_body != NULL;
}

static bool refuse_directory(const struct call *call, const struct workspace *workspace,
                             struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%.512s\" is a directory", call->path);
}

static bool read_file(const struct call *call, struct error *err)
{
    AUTO_FREE char *path =
        entry_resolve_path(entry_origin(call), http_request_query(call->request, "path") ?: "");
    AUTO_WORKSPACE struct workspace workspace = e2b_workspace(call);
    enum jail_need need;

    if (entry_must_wait(e2b_session(call), path, false, &need))
        return user_await_jail(call, need, read_file, err);
    return file_download_answer(&(struct call){.request = call->request, .path = path}, &workspace,
                                refuse_directory, err);
}

static struct destination locate_signer(const struct call *call, struct bytes body)
{
    bool is_signed = http_request_query(call->request, "signature");

    return (struct destination){.kind = is_signed ? DESTINATION_SIGNER : DESTINATION_HERE};
}

static const struct placement by_signature = {.locate = locate_signer, .is_checked_late = true};

const struct route e2b_transfer_routes[] = {
    {"GET", "/files", 0, read_file, &by_signature},
    {"POST", "/files", 0, write_files, &by_signature},
    {0},
};
