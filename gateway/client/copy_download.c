/* Names and links come from a jail, so none may lead a write, or a later reader, out of the copy.
 */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/client/console.h"
#include "gateway/client/copy.h"
#include "gateway/client/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/uuid.h"

/* Where an entry goes on this machine. */
struct landing {
    int folder_fd;
    const char *name;
    int depth; /* of its name: 0 for the top, which the user chose */
};

/* A file or link that has yet to take its name. */
struct draft {
    const struct landing *landing;
    char *name;
    int fd;
    struct api *api;
};

static struct draft draft_plan(const struct landing *landing)
{
    return (struct draft){landing, alloc_format(".cellblock-%s", uuid_new().text), .fd = -1};
}

static void draft_clear(struct draft *draft)
{
    fd_close(&draft->fd);
    if (draft->name)
        unlinkat(draft->landing->folder_fd, draft->name, 0);
    free(draft->name);
}

static bool draft_install(struct draft *draft, struct error *err)
{
    const struct landing *landing = draft->landing;

    if (renameat(landing->folder_fd, draft->name, landing->folder_fd, landing->name) < 0)
        return error_errno(err, "write the copy");
    free(TAKE(draft->name));
    return true;
}

static mode_t mode_of(const json_t *entry, mode_t usual)
{
    const char *mode = listing_text(entry, "mode");

    return mode[0] ? (mode_t)strtoul(mode, NULL, 8) & ACCESSPERMS : usual;
}

static bool write_piece(struct bytes piece, void *context, struct error *err)
{
    const struct draft *draft = context;

    return api_answers_json(draft->api)
               ? error_set(err, ERROR_CONFLICT, "it has become a folder meanwhile")
               : fd_write_all(draft->fd, piece, err);
}

static bool fetch_file(const struct remote_path *from, mode_t mode, const struct landing *to,
                       struct error *err)
{
    CLEANUP(draft_clear) struct draft draft = draft_plan(to);
    AUTO_FREE char *url = remote_path_url(from, "");

    draft.api = from->api;
    draft.fd = openat(to->folder_fd, draft.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (draft.fd < 0)
        return error_errno(err, "write the copy");
    if (!api_send(from->api,
                  &(struct api_request){"GET", url, .take = write_piece, .context = &draft}, err))
        return false;
    return close(fd_take(&draft.fd)) == 0 ? draft_install(&draft, err)
                                          : error_errno(err, "write the copy");
}

/* Only the folders that a link lies in are known to be no links, so ".." may only come first. */
static bool stays_inside(const char *target, int depth)
{
    AUTO_FREE char *copy = alloc_string(target);
    int ups_left = depth - 1;
    char *rest = NULL;

    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, "..") == 0 && ups_left-- == 0)
            return false;
        if (strcmp(name, "..") != 0 && strcmp(name, ".") != 0)
            ups_left = 0;
    }
    return target[0] != '/';
}

static bool fetch_link(const struct remote_path *from, const json_t *entry,
                       const struct landing *to, struct error *err)
{
    const char *escaped = listing_text(entry, "url_target");
    AUTO_FREE char *target =
        escaped[0] ? address_unescape(escaped) : alloc_string(listing_text(entry, "target"));
    CLEANUP(draft_clear) struct draft draft = draft_plan(to);

    if (!target || !stays_inside(target, to->depth)) {
        console_say("%s is left out: it is a link that may lead out of the folder", from->shown);
        return true;
    }
    return symlinkat(target, to->folder_fd, draft.name) == 0 ? draft_install(&draft, err)
                                                             : error_errno(err, "make the link");
}

/* NULL unless it is one name. */
static char *name_of(const json_t *entry)
{
    const char *escaped = listing_text(entry, "url_path");
    const char *slash = strrchr(escaped, '/');
    AUTO_FREE char *name = escaped[0] ? address_unescape(slash ? slash + 1 : escaped)
                                      : alloc_string(listing_text(entry, "name"));

    if (!name || !name[0] || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return NULL;
    return TAKE(name);
}

static bool fetch_folder(struct copying *copying, const struct remote_path *from, mode_t mode,
                         const struct landing *to, struct error *err);

static bool fetch_entry(struct copying *copying, const struct remote_path *from,
                        const json_t *entry, const struct landing *to, struct error *err)
{
    const char *type = listing_text(entry, "type");

    if (strcmp(type, "file") == 0)
        return fetch_file(from, mode_of(entry, DEFFILEMODE), to, err);
    if (strcmp(type, "directory") == 0)
        return fetch_folder(copying, from, mode_of(entry, ACCESSPERMS), to, err);
    if (strcmp(type, "symlink") == 0)
        return fetch_link(from, entry, to, err);
    console_say("%s is left out: it is no file, folder or link", from->shown);
    return true;
}

static bool fetch_page(struct copying *copying, const struct remote_path *folder,
                       const json_t *entries, struct landing landing, struct error *err)
{
    for (size_t i = 0; i < json_array_size(entries) && copy_goes_on(copying); i++) {
        const json_t *entry = json_array_get(entries, i);
        AUTO_FREE char *name = name_of(entry);

        if (!name)
            return error_set(err, ERROR_FAILED, "the server lists a name that no file can have");

        AUTO_REMOTE_PATH struct remote_path path = remote_path_child(folder, name);
        landing.name = name;
        if (!fetch_entry(copying, &path, entry, &landing, err))
            copy_report(copying, path.shown, err);
    }
    return true;
}

/* Takes from a folder's owner the rights that were needed only to fill it. */
static bool withhold(int folder_fd, mode_t rights, struct error *err)
{
    struct stat status;

    return rights == 0 ||
           (fstat(folder_fd, &status) == 0 &&
            fchmodat(folder_fd, ".", status.st_mode & ALLPERMS & ~rights, 0) == 0) ||
           error_errno(err, "set the folder's mode");
}

static bool fetch_folder(struct copying *copying, const struct remote_path *from, mode_t mode,
                         const struct landing *to, struct error *err)
{
    if (to->depth > COPY_MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "it lies over %d folders deep", COPY_MAX_DEPTH);

    bool is_new = mkdirat(to->folder_fd, to->name, mode | S_IRWXU) == 0;
    if (!is_new && errno != EEXIST)
        return error_errno(err, "make the folder");

    AUTO_CLOSE int fd = openat(to->folder_fd, to->name,
                               O_PATH | O_DIRECTORY | O_CLOEXEC | (to->depth > 0 ? O_NOFOLLOW : 0));
    AUTO_FREE char *after = alloc_string("");

    if (fd < 0)
        return error_errno(err, "enter the folder here");
    do {
        AUTO_FREE char *query = after[0] ? alloc_format("after=%s", after) : NULL;
        AUTO_FREE char *url = remote_path_url(from, query ?: "");
        AUTO_JSON json_t *page = api_json(from->api, "GET", url, NULL, err);

        if (!page || !fetch_page(copying, from, json_object_get(page, "files"),
                                 (struct landing){fd, .depth = to->depth + 1}, err))
            return false;
        free(after);
        after = address_escape(listing_text(page, "next"));
    } while (after[0] && copy_goes_on(copying));
    return !is_new || withhold(fd, S_IRWXU & ~mode, err);
}

static bool fetch_top(struct copying *copying, const struct remote_path *from, const char *to,
                      struct error *err)
{
    const char *slash = strrchr(to, '/');
    const char *name = slash ? slash + 1 : to;
    AUTO_FREE char *folder = alloc_format("%.*s.", (int)(name - to), to);
    AUTO_FREE char *url = remote_path_url(from, "stat=true&follow=true");
    AUTO_JSON json_t *entry = api_json(from->api, "GET", url, NULL, err);
    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct landing landing = {fd, name[0] ? name : ".", 0};
    struct stat old;

    if (!entry)
        return false;
    if (fd < 0)
        return error_errno(err, "write %s", to);
    if (strcmp(listing_text(entry, "type"), "directory") == 0)
        return fetch_folder(copying, from, mode_of(entry, ACCESSPERMS), &landing, err);

    /* Such as /dev/null or /dev/stdout, which must not be replaced. */
    if (stat(to, &old) == 0 && !S_ISREG(old.st_mode))
        return error_set(err, ERROR_INVALID, "%s is there, and is not a regular file", to);
    return fetch_file(from, mode_of(entry, DEFFILEMODE), &landing, err);
}

void copy_download(struct copying *copying, const struct remote_path *from, const char *to)
{
    struct error err;

    if (!fetch_top(copying, from, to, &err))
        copy_report(copying, from->shown, &err);
}
