#include "gateway/fronts/common/file_link.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"

char *file_link_base(const struct previews *previews, const struct http_request *request,
                     const char *base_url)
{
    const char *scheme = http_request_header(request, "X-Forwarded-Proto") ?: "";
    bool is_https = previews->options->is_https || strcmp(scheme, "https") == 0;
    char *base = alloc_format(
        "%s://%s%s", is_https ? "https" : "http",
        http_request_header(request, "Host") ?: http_server_address(previews->server), base_url);

    utf8_mask_invalid(base);
    return base;
}

void file_link_add_path(struct buffer *url, const char *path)
{
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_format(url, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
}

static bool is_lasting(const struct workspace *workspace, const char *path)
{
    bool is_in_reach = path[0] != '/' || path_beneath(JAIL_HOME, path);

    for (size_t i = 0; !is_in_reach && i < workspace->mounts.count; i++)
        is_in_reach = path_beneath(workspace->mounts.items[i].jail, path) != NULL;
    return is_in_reach;
}

struct pending *file_link_find(const struct workspace *workspace, const char *path,
                               struct error *err)
{
    struct file_request request = {.action = FILE_STAT, .path = path, .wants_details = true};

    if (is_lasting(workspace, path))
        return ops_file_task(workspace, &request, err);
    error_set(
        err, ERROR_FORBIDDEN,
        "\"%.512s\" is outside the workspace, and ends with the jail; copy it into " JAIL_HOME,
        path);
    return NULL;
}

json_t *file_link_new(const struct previews *previews, const char *base, const struct owner *caller,
                      const char *session_id, const struct file_entry *entry, int64_t expires_s,
                      struct error *err)
{
    AUTO_FREE char *path =
        alloc_format("%s%s", entry->path[0] == '/' ? "" : JAIL_HOME "/", entry->path);
    int64_t expires_us = link_grant_expiry_us(expires_s);
    AUTO_FOUND struct found found = {0};
    AUTO_BUFFER struct buffer url = {0};

    if (S_ISLNK(entry->status.st_mode) && !entry->final_path) {
        error_set(err, ERROR_CONFLICT, "\"%.512s\" leads to nothing within the workspace", path);
        return NULL;
    }
    if (!S_ISREG(S_ISLNK(entry->status.st_mode) ? entry->final_mode : entry->status.st_mode)) {
        error_set(err, ERROR_CONFLICT, "\"%.512s\" is not a file; pack a directory into one", path);
        return NULL;
    }
    if (!ops_find(previews->manager, caller, session_id, &found, err) ||
        !ops_grant_file(previews->manager, caller, &found, path, expires_us, err))
        return NULL;

    AUTO_FREE char *grant = link_grant_write(previews, found.record, path, expires_us, caller, err);
    if (!grant)
        return NULL;
    buffer_format(&url, "%s/v1/sessions/%s/downloads", base, found.record->id.text);
    file_link_add_path(&url, path);
    buffer_format(&url, "?" FILE_LINK_GRANT_NAME "=%s", grant);
    return json_pack("{ss ss}", "url", url.data, "expires_at", clock_format(expires_us).text);
}
