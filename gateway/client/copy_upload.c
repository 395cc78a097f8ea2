#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/client/console.h"
#include "gateway/client/copy.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    NEW_FOLDER_MODE = 0755 /* as the server makes them */
};

static bool send_file(const FTSENT *entry, const struct remote_path *to, struct error *err)
{
    int links = entry->fts_level == FTS_ROOTLEVEL ? 0 : O_NOFOLLOW;
    int fd = open(entry->fts_accpath, O_RDONLY | O_NONBLOCK | O_CLOEXEC | links);
    struct stat status;

    if (fd < 0)
        return error_errno(err, "open it");

    FILE *file = alloc_check(fdopen(fd, "r"));
    bool is_sent = fstat(fd, &status) == 0 || error_errno(err, "read it");

    if (is_sent) {
        AUTO_FREE char *query = alloc_format("mode=%03o", status.st_mode & ACCESSPERMS);
        AUTO_FREE char *url = remote_path_url(to, query);

        is_sent = api_send(to->api,
                           &(struct api_request){"PUT", url, .take = api_ignore_reply, .file = file,
                                                 .file_bytes = status.st_size},
                           err);
    }
    fclose(file);
    return is_sent;
}

/* Takes over `action`. */
static bool act(const struct remote_path *to, json_t *action, struct error *err)
{
    AUTO_JSON json_t *body = action;
    AUTO_FREE char *url = remote_path_url(to, "");
    AUTO_JSON json_t *reply = api_json(to->api, "POST", url, body, err);

    return reply != NULL;
}

static bool send_link(const FTSENT *entry, const struct remote_path *to, struct error *err)
{
    char target[PATH_MAX];
    ssize_t len = readlink(entry->fts_accpath, target, sizeof(target));

    if (len < 0)
        return error_errno(err, "read the link");

    json_t *action = json_pack("{ss ss% sb}", "action", "link", "target", target, (size_t)len,
                               "overwrite", true);
    return action ? act(to, action, err)
                  : error_set(err, ERROR_INVALID, "the link's target is not UTF-8");
}

static bool set_mode(const struct remote_path *to, mode_t mode, struct error *err)
{
    AUTO_FREE char *digits = alloc_format("%03o", mode & ACCESSPERMS);

    return act(to, json_pack("{ss ss}", "action", "chmod", "mode", digits), err);
}

/* A folder that is there keeps its mode. A new one is closed to others before it holds anything,
 * and `fts_number` marks one that is to be closed to its owner too, once it is full. */
static bool send_folder(FTSENT *entry, const struct remote_path *to, struct error *err)
{
    mode_t mode = entry->fts_statp->st_mode & ACCESSPERMS;

    if (entry->fts_level > COPY_MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "it lies over %d folders deep", COPY_MAX_DEPTH);

    bool needs_mode = mode != NEW_FOLDER_MODE && !remote_path_is_folder(to);
    if (!act(to, json_pack("{ss}", "action", "mkdir"), err) ||
        (needs_mode && !set_mode(to, mode | S_IRWXU, err)))
        return false;
    entry->fts_number = needs_mode && (mode & S_IRWXU) != S_IRWXU;
    return true;
}

static bool send_entry(FTSENT *entry, const struct remote_path *to, struct error *err)
{
    switch (entry->fts_info) {
    case FTS_F:
        return send_file(entry, to, err);
    case FTS_D:
        return send_folder(entry, to, err);
    case FTS_DP:
        return !entry->fts_number || set_mode(to, entry->fts_statp->st_mode, err);
    case FTS_SL:
        return send_link(entry, to, err);
    case FTS_DEFAULT:
        if (entry->fts_level == FTS_ROOTLEVEL)
            return error_set(err, ERROR_INVALID, "it is neither a file nor a folder");
        console_say("%s is left out: it is no file, folder or link", entry->fts_path);
        return true;
    default:
        errno = entry->fts_errno ?: entry->fts_info == FTS_DC ? ELOOP : ENOENT;
        return error_errno(err, "read it");
    }
}

static struct remote_path locate(const FTSENT *entry, const struct remote_path *top)
{
    if (entry->fts_level == FTS_ROOTLEVEL)
        return (struct remote_path){top->api, alloc_string(top->route), alloc_string(top->shown),
                                    top->is_absolute};

    AUTO_REMOTE_PATH struct remote_path folder = locate(entry->fts_parent, top);
    return remote_path_child(&folder, entry->fts_name);
}

void copy_upload(struct copying *copying, const char *from, const struct remote_path *to)
{
    FTS *walk =
        fts_open((char *[]){(char *)from, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    struct error err;

    if (!walk) {
        error_errno(&err, "read it");
        copy_report(copying, from, &err);
        return;
    }
    for (FTSENT *entry; copy_goes_on(copying) && (entry = fts_read(walk));) {
        AUTO_REMOTE_PATH struct remote_path path = locate(entry, to);

        if (send_entry(entry, &path, &err))
            continue;
        copy_report(copying, entry->fts_path, &err);
        fts_set(walk, entry, FTS_SKIP);
    }
    fts_close(walk);
}
