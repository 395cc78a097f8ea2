#include "sessions/session/move/moves.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/session/move/private.h"

#define SUBJECT "iif(workspace NOTNULL AND snapshot IS NULL, owner || '/' || workspace, id) "
#define IS_HELD "NOT deleted AND snapshot IS NOT '' "

enum {
    THREADS = 4
};

static void perform(void *context)
{
    struct chore *chore = context;

    chore->has_failed = !chore->work(chore->context, &chore->error);
}

static void conclude(void *context)
{
    ((struct chore *)context)->is_running = false;
}

enum move_progress chore_run(struct moves *moves, struct chore *chore,
                             bool (*work)(void *context, struct error *err), void *context,
                             struct error *err)
{
    if (chore->is_running)
        return MOVE_WORKING;
    if (chore->work != work) {
        *chore = (struct chore){.work = work, .context = context, .is_running = true};
        workers_run(moves->workers, perform, conclude, chore);
        return MOVE_WORKING;
    }
    chore->work = NULL;
    *err = chore->error;
    return chore->has_failed ? MOVE_FAILED : MOVE_READY;
}

char *move_folder(const struct moves *moves, const char *side, const char *id)
{
    return alloc_format("%s/moves/%s-%s", moves->manager->state->path, side, id);
}

bool move_list_bases(const char *views, const char *saved, struct string_list *paths,
                     struct error *err)
{
    AUTO_FREE char *of_snapshot = alloc_format("%s/files/views", saved);
    const char *const folders[] = {views, of_snapshot};

    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_STRINGS struct string_list keys = {0};

        if (!views_list(folders[i], &keys, err))
            return false;
        for (size_t j = 0; j < keys.count; j++) {
            AUTO_FREE char *path = alloc_format("%s/%s/base", folders[i], keys.items[j]);

            string_list_add(paths, path);
        }
    }
    return true;
}

/* An ordinary user can move only a directory that it may write to. */
bool move_rename(const char *from, const char *to, struct error *err)
{
    AUTO_FREE char *parent = path_parent(to);
    struct stat info;

    if (lstat(from, &info) < 0)
        return errno == ENOENT || error_errno(err, "find %s", from);

    bool is_lent = !(info.st_mode & S_IWUSR);
    return file_make_directories(parent, 0700, err) &&
           (((!is_lent || chmod(from, info.st_mode | S_IWUSR) == 0) && rename(from, to) == 0 &&
             (!is_lent || chmod(to, info.st_mode) == 0)) ||
            error_errno(err, "move files to %s", to));
}

bool move_sync_named(const struct moves *moves, const char *owner, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/named/%s", moves->manager->state->path, owner);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return (fd < 0 ? errno == ENOENT : fsync(fd) == 0) || error_errno(err, "sync %s", path);
}

bool move_place_named(const struct moves *moves, const char *id, const char *owner,
                      const char *name, struct error *err)
{
    AUTO_FREE char *folder = move_folder(moves, "in", id);
    AUTO_FREE char *from = alloc_format("%s/" MOVE_NAMED, folder);
    AUTO_FREE char *to = alloc_format("%s/named/%s/%s", moves->manager->state->path, owner, name);

    return move_rename(from, to, err);
}

static void list_folder(const char *path, struct string_list *names)
{
    DIR *listing = opendir(path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] != '.')
            string_list_add(names, entry->d_name);
    }
    if (listing)
        closedir(listing);
}

static void remove_leftover(void *path)
{
    struct error err;

    if (!tree_remove(AT_FDCWD, path, &err))
        log_warning(NULL, "remove what a move left: %s", err.message);
    free(path);
}

static bool finish_arrival(struct moves *moves, const char *folder, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        moves->manager->store, SQL("SELECT id, owner, workspace FROM moves "
                                   "WHERE id = substr(?, 4) AND state = ? AND workspace NOTNULL",
                                   SQL_TEXT(folder), SQL_INT(MOVE_TAKEN)));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    return move_place_named(moves, rows_text(&rows, 0), rows_text(&rows, 1), rows_text(&rows, 2),
                            err) &&
           move_sync_named(moves, rows_text(&rows, 1), err);
}

struct moves *moves_open(struct manager *manager, const struct retention_limits *retention,
                         struct bytes shared_key, struct error *err)
{
    struct moves *moves = alloc_zeroed(sizeof(*moves));
    AUTO_FREE char *path = alloc_format("%s/moves", manager->state->path);
    AUTO_STRINGS struct string_list leftovers = {0};

    moves->manager = manager;
    moves->retention = *retention;
    buffer_append(&moves->shared_key, shared_key);
    moves->workers = workers_new(manager->loop, THREADS, err);
    list_folder(path, &leftovers);
    for (size_t i = 0; moves->workers && i < leftovers.count; i++) {
        if (finish_arrival(moves, leftovers.items[i], err))
            workers_run(moves->workers, remove_leftover, NULL,
                        alloc_format("%s/%s", path, leftovers.items[i]));
        else
            moves_stop(moves);
    }
    if (!moves->workers)
        moves_free(TAKE(moves));
    return moves;
}

void moves_stop(struct moves *moves)
{
    moves->is_stopping = true;
    workers_free(TAKE(moves->workers));
}

void moves_free(struct moves *moves)
{
    if (!moves)
        return;
    moves_stop(moves);
    buffer_clear(&moves->shared_key);
    move_groups_clear(&moves->groups);
    free(moves);
}

char *moves_subject_of(const struct manager *manager, const char *id)
{
    AUTO_ROWS struct rows rows = store_read(
        manager->store,
        SQL("SELECT " SUBJECT "FROM sessions WHERE " IS_HELD "AND id = ?", SQL_TEXT(id)));

    return rows_next(&rows) ? alloc_string(rows_text(&rows, 0)) : NULL;
}

static void list_workspaces(const struct manager *manager, struct string_list *subjects)
{
    AUTO_FREE char *path = alloc_format("%s/named", manager->state->path);
    AUTO_STRINGS struct string_list owners = {0};

    list_folder(path, &owners);
    for (size_t i = 0; i < owners.count; i++) {
        AUTO_FREE char *own = alloc_format("%s/%s", path, owners.items[i]);
        AUTO_STRINGS struct string_list names = {0};

        list_folder(own, &names);
        for (size_t j = 0; j < names.count; j++) {
            AUTO_FREE char *subject = alloc_format("%s/%s", owners.items[i], names.items[j]);

            if (!string_list_has(subjects, subject))
                string_list_add(subjects, subject);
        }
    }
}

bool moves_list_subjects(const struct manager *manager, struct string_list *subjects,
                         struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        manager->store, SQL("SELECT " SUBJECT "FROM sessions WHERE " IS_HELD
                            "GROUP BY 1 ORDER BY min(stopped NOTNULL), max(last_activity) DESC"));

    while (rows_next(&rows))
        string_list_add(subjects, rows_text(&rows, 0));
    list_workspaces(manager, subjects);
    return rows_check(&rows, err);
}
