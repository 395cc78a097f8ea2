#include "gateway/server/unapplied.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "sessions/workspace/public.h"

struct saving {
    struct state_dir state;
    const struct profiles *profiles;
    bool is_own;
};

static void add_quoted(struct buffer *out, const char *before, const char *word)
{
    buffer_format(out, "%s'", before);
    for (; *word; word++)
        buffer_format(out, *word == '\'' ? "'\\''" : "%c", *word);
    buffer_add(out, "'");
}

/* Within a repository, git would take the paths from its top, and not from the folder. */
static void announce(const struct surveyed_view *surveyed, const char *patch)
{
    AUTO_BUFFER struct buffer command = {0};

    add_quoted(&command, "git -C ", surveyed->view->host);
    add_quoted(&command, " --git-dir=/dev/null apply ", patch);
    fprintf(stderr, "cellblock: %zu %s in %s %s not applied. Read the patch, and then:\n  %s\n",
            surveyed->changes.count, surveyed->changes.count == 1 ? "change" : "changes",
            surveyed->view->jail, surveyed->changes.count == 1 ? "was" : "were", command.data);
}

static bool write_patch(const struct saving *saving, struct view *view,
                        const struct jail_mounts *mounts, const char *folder, const char *path,
                        struct error *err)
{
    struct survey_plan plan = {&saving->state, &(struct views){view, 1}, .mounts = mounts};
    CLEANUP(survey_clear) struct survey survey = {0};

    if (!survey_take(&survey, &plan, err))
        return false;
    if (survey.count == 0)
        return true;
    if (!file_make_directories(folder, 0700, err))
        return false;

    const struct surveyed_view *surveyed = survey.items;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct patch patch = {.fd = fd, .max_bytes = REVIEW_MAX_PATCH_BYTES};

    if (fd < 0)
        return error_errno(err, "create %s", path);
    if (!patch_write(&patch, surveyed->base_fd, surveyed->files_fd, &surveyed->changes, err))
        return false;
    if (saving->is_own && view->host)
        announce(surveyed, path);
    return true;
}

/* What no patch can hold stays as it is. */
static void save_view(const struct saving *saving, struct view *view,
                      const struct jail_mounts *mounts)
{
    AUTO_FREE char *folder = alloc_format("%s/" UNAPPLIED_FOLDER, saving->state.path);
    AUTO_FREE char *copy = alloc_format("%s/%.8s", folder, uuid_new().text);
    AUTO_FREE char *patch = alloc_format("%s.patch", copy);
    struct error err;

    if (write_patch(saving, view, mounts, folder, patch, &err))
        return;
    unlink(patch);
    if (file_make_directories(folder, 0700, &(struct error){0}) && rename(view->files, copy) == 0)
        log_error(NULL, "a session's changes make no patch, so its view is kept in %s: %s", copy,
                  err.message);
    else
        log_error(NULL, "a session's changes could not be kept: %s", err.message);
}

/* A killed command's view may be of a mount that this one lacks. */
static void identify_and_save(const struct saving *saving, const char *session, const char *key)
{
    AUTO_FREE char *above = views_folder(&saving->state, session);
    AUTO_FREE char *folder = alloc_format("%s/%s", above, key);
    AUTO_FREE char *files = alloc_format("%s/files", folder);

    for (size_t i = 0; i < saving->profiles->count; i++) {
        const struct jail_mounts *mounts = &saving->profiles->items[i]->mounts;
        AUTO_VIEWS struct views views = views_of(&saving->state, session, mounts);

        for (size_t j = 0; j < views.count; j++) {
            if (strcmp(views.items[j].folder, folder) == 0) {
                save_view(saving, &views.items[j], mounts);
                return;
            }
        }
    }
    save_view(saving, &(struct view){.jail = files, .files = files, .folder = folder}, NULL);
}

void unapplied_save(const char *directory, const struct profiles *profiles, bool is_own)
{
    AUTO_FREE char *path = realpath(directory, NULL);
    struct saving saving = {{.path = path}, profiles, is_own};
    AUTO_FREE char *views = path ? views_folder(&saving.state, "") : NULL;
    AUTO_FREE struct dirent **sessions = NULL;
    int count = views ? scandir(views, &sessions, NULL, alphasort) : 0;

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *session = sessions[i];
        AUTO_FREE char *folder = views_folder(&saving.state, session->d_name);
        AUTO_STRINGS struct string_list keys = {0};

        if (uuid_is_valid(session->d_name))
            views_list(folder, &keys, &(struct error){0});
        for (size_t j = 0; j < keys.count; j++)
            identify_and_save(&saving, session->d_name, keys.items[j]);
    }
}
