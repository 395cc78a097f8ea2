#include "sessions/session/fork/restoration.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"
#include "sessions/notebook/public.h"
#include "sessions/session/private.h"
#include "sessions/workspace/public.h"

/* The marker lies among the checkpoints, under the session's id and one of these. */
#define BEGUN ".rolling-back"
#define HAS_FILES ".rolled-back"

#define MAX_MARKER_BYTES (1 * MIB)

enum {
    ATTEMPTS = 4, /* a command that writes meanwhile can spoil one */
    RETRY_MS = 2000,
};

static char *marker_path(const struct restoration *restoration, bool has_files)
{
    AUTO_FREE char *parent = checkpoint_parent_directory(restoration->manager);

    return alloc_format("%s/%s%s", parent, restoration->record.id.text,
                        has_files ? HAS_FILES : BEGUN);
}

struct restoration *restoration_new(struct manager *manager, const struct record *record,
                                    struct checkpoint *checkpoint, const char *actor)
{
    struct restoration *restoration = alloc_zeroed(sizeof(*restoration));
    AUTO_JSON json_t *marker =
        json_pack("{ss sI ss ss* ss* so}", "session", record->id.text, "key",
                  (json_int_t)record->key, "owner", record->owner, "workspace", record->workspace,
                  "actor", actor, "checkpoint", checkpoint_to_json(checkpoint));

    *restoration = (struct restoration){.manager = manager,
                                        .record = {.key = record->key,
                                                   .id = record->id,
                                                   .owner = alloc_string(record->owner),
                                                   .workspace = alloc_string(record->workspace)},
                                        .actor = alloc_string(actor),
                                        .checkpoint = checkpoint_retain(checkpoint),
                                        .files = session_files_of(manager->state, record),
                                        .marker_text = json_to_text(marker)};
    restoration->hold = hold_new(manager->workspaces, restoration->files.workspace);
    return restoration;
}

static bool check_room(const struct restoration *restoration, struct error *err)
{
    const struct checkpoint *checkpoint = restoration->checkpoint;
    struct statvfs disk;

    if (statvfs(checkpoint->directory, &disk) < 0)
        return error_errno(err, "find the checkpoint's files");

    int64_t free_bytes = (int64_t)((geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize);
    if (disk.f_blocks == 0 || free_bytes / (1 + DISK_ENTRY_BYTES / COPY_TREE_ENTRY_BYTES) >
                                  checkpoint_total_bytes(checkpoint))
        return true;

    /* The marker takes a block too. */
    int64_t needed_bytes = kept_files_measure_growth(restoration->manager->state,
                                                     checkpoint->directory, &restoration->files) +
                           DISK_ENTRY_BYTES;
    return needed_bytes <= free_bytes ||
           error_set(err, ERROR_NO_SPACE,
                     "the disk lacks %" PRId64 " MiB for the checkpoint's files, so nothing was "
                     "rolled back",
                     (needed_bytes - free_bytes) / (int64_t)MIB + 1);
}

/* One that is cut short cannot be read, and so counts as none. */
bool restoration_write_marker(struct restoration *restoration, struct error *err)
{
    AUTO_FREE char *path = marker_path(restoration, false);

    if (!check_room(restoration, err))
        return false;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    restoration->has_marker = fd >= 0 ? fd_write_all(fd, bytes_of(restoration->marker_text), err)
                                      : error_errno(err, "create a file");
    if (restoration->has_marker)
        return true;
    unlink(path);
    if (err->errnum == ENOSPC || err->errnum == EDQUOT)
        err->kind = ERROR_NO_SPACE;
    return error_wrap(err, "nothing was rolled back, since it could not be recorded");
}

bool restoration_copy(struct restoration *restoration, struct error *err)
{
    const struct checkpoint *checkpoint = restoration->checkpoint;
    AUTO_FREE char *begun = marker_path(restoration, false);
    AUTO_FREE char *has_files = marker_path(restoration, true);

    for (int i = 0; i < ATTEMPTS && !restoration->has_files; i++) {
        restoration->has_files =
            kept_files_restore(&checkpoint->files, restoration->manager->state,
                               checkpoint->directory, &restoration->files, err) &&
            (rename(begun, has_files) == 0 || error_errno(err, "record that they are back"));
    }
    return restoration->has_files;
}

void restoration_publish(struct restoration *restoration)
{
    struct error err;

    if (!state_log_return(restoration->manager->store, restoration->record.key,
                          restoration->checkpoint->folder.text, &err))
        log_error(restoration->record.id.text, "record its rollback: %s", err.message);
    hold_free(TAKE(restoration->hold));
}

static void restoration_free(struct restoration *restoration)
{
    hold_free(restoration->hold);
    timer_free(restoration->retry);
    record_clear(&restoration->record);
    free(restoration->actor);
    session_files_clear(&restoration->files);
    free(restoration->marker_text);
    free(restoration);
}

static bool is_own_workspace_deleted(const struct restoration *restoration)
{
    AUTO_RECORD struct record record = {0};
    struct error err;

    return !restoration->record.workspace &&
           !record_load(restoration->manager->store, restoration->record.id.text, &record, &err) &&
           err.kind == ERROR_NOT_FOUND;
}

void restoration_end(struct restoration *restoration)
{
    AUTO_FREE char *path = marker_path(restoration, restoration->has_files);

    if (restoration->has_marker && unlink(path) < 0)
        log_error(restoration->record.id.text, "remove %s: %s", path, strerror(errno));

    /* The copy may have put files back while they were being removed. */
    if (restoration->has_marker && is_own_workspace_deleted(restoration))
        cleaner_clear_workspace(restoration->manager->sandboxes.cleaner,
                                restoration->record.id.text);
    checkpoint_release(restoration->checkpoint, NULL);
    restoration_free(restoration);
}

static void leave_to_next_gateway(void *context)
{
    struct restoration *restoration = context;

    checkpoint_leave(restoration->checkpoint);
    restoration_free(restoration);
}

static void copy_alone(void *context)
{
    struct restoration *restoration = context;

    restoration_copy(restoration, &restoration->failure);
}

static bool is_moot(const struct restoration *restoration)
{
    return !file_is_directory(restoration->files.workspace) ||
           !file_is_directory(restoration->checkpoint->directory) ||
           is_own_workspace_deleted(restoration);
}

static void try_again(void *context)
{
    restoration_finish_alone(context);
}

static void on_copied_alone(void *context)
{
    struct restoration *restoration = context;

    if (restoration->has_files || is_moot(restoration)) {
        restoration_finish_alone(restoration);
        return;
    }
    if (!restoration->retry) {
        log_error(restoration->record.id.text, "finish its rollback: %s",
                  restoration->failure.message);
        restoration->retry = timer_new(restoration->manager->loop, try_again, restoration);
    }
    error_wrap(&restoration->failure, "the workspace's rollback has yet to be finished");
    hold_stall(restoration->hold, &restoration->failure, leave_to_next_gateway, restoration);
    timer_start(restoration->retry, RETRY_MS);
}

void restoration_finish_alone(struct restoration *restoration)
{
    if (!restoration->has_files && !is_moot(restoration)) {
        workers_run_for(restoration->manager->copiers, restoration->record.owner, copy_alone,
                        on_copied_alone, restoration);
        return;
    }
    if (restoration->has_files) {
        log_info(restoration->record.id.text, "its files are back at checkpoint %s",
                 restoration->checkpoint->name);
        restoration_publish(restoration);
    }
    restoration_end(restoration);
}

static struct restoration *read_marker(struct manager *manager, struct bytes text,
                                       const struct restoration_session *session)
{
    AUTO_JSON json_t *marker = json_parse_object(text, &(struct error){0});
    struct record record = {0}; /* it borrows from the marker */
    const char *id, *actor = NULL;
    json_int_t key;
    json_t *stored;

    if (!marker ||
        json_unpack(marker, "{ss sI ss s?s s?s so}", "session", &id, "key", &key, "owner",
                    &record.owner, "workspace", &record.workspace, "actor", &actor, "checkpoint",
                    &stored) < 0 ||
        !uuid_is_valid(id))
        return NULL;
    record.id = uuid_of(id);
    record.key = key;

    struct checkpoint *read = checkpoint_from_json(manager, record.owner, stored);
    if (!read)
        return NULL;

    struct checkpoint *listed = session->find(id, read->folder.text, session->context);
    struct restoration *restoration = restoration_new(manager, &record, listed ?: read, actor);
    checkpoint_leave(read);
    return restoration;
}

static void recover(struct manager *manager, const char *path,
                    const struct restoration_session *session)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error err;

    if (!file_read(path, MAX_MARKER_BYTES, &text, &err)) {
        log_error(NULL, "finish a rollback: %s", err.message);
        return;
    }

    struct restoration *restoration = read_marker(manager, buffer_bytes(&text), session);
    if (!restoration) {
        unlink(path);
        return;
    }
    restoration->has_marker = true;
    restoration->has_files = bytes_ends_with(bytes_of(path), HAS_FILES);
    session->take(restoration, session->context);
}

void restorations_recover(struct manager *manager, const struct restoration_session *session)
{
    AUTO_FREE char *parent = checkpoint_parent_directory(manager);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(parent, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = alloc_format("%s/%s", parent, entry->d_name);

        if (bytes_ends_with(bytes_of(path), BEGUN) || bytes_ends_with(bytes_of(path), HAS_FILES))
            recover(manager, path, session);
    }
}
