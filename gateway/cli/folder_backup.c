#include "gateway/cli/folder_backup.h"

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/server/local_state.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/shell_word.h"

/* From here on, the copy takes long enough to want explaining. */
#define NOTABLE_BYTES ((int64_t)(512 * MIB))

static bool is_writable(const struct profiles *profiles, const char *folder)
{
    for (size_t i = 0; i < profiles->count; i++) {
        const struct jail_mounts *mounts = &profiles->items[i]->mounts;

        for (size_t j = 0; j < mounts->count; j++) {
            if (mounts->items[j].kind == JAIL_MOUNT_READ_WRITE &&
                path_beneath(mounts->items[j].host, folder))
                return true;
        }
    }
    return false;
}

static void on_measured(int64_t bytes, size_t unreadable_count)
{
    if (bytes >= NOTABLE_BYTES)
        fprintf(stderr,
                "cellblock: copying the folder's %lld MiB, so that nothing in it can be lost; "
                "--no-backup starts at once\n",
                (long long)(bytes / (int64_t)MIB));
    if (unreadable_count > 0)
        fprintf(stderr,
                "cellblock: %zu of the folder's entries cannot be read, and have no backup\n",
                unreadable_count);
}

bool folder_backup_begin(struct folder_backup *backup, const struct runtime *runtime,
                         const char *directory, const struct shared_folder *folder,
                         struct error *err)
{
    if (!folder->path || folder->skips_backup ||
        !is_writable(&runtime->config->profiles, folder->path))
        return true;

    /* The first two are read-only in the jail, and the third is the command's to replace. */
    AUTO_FREE char *repository = path_resolve(folder->path, ".git");
    const char *const spared[] = {repository, folder->notebook, folder->output};
    AUTO_STRINGS struct string_list omitted = {0};

    for (size_t i = 0; i < ARRAY_LEN(spared); i++) {
        if (spared[i])
            string_list_add(&omitted, spared[i]);
    }
    backup->folder = folder->path;
    backup->copy = alloc_format("%s/" LOCAL_STATE_REPLACED, directory);
    backup->backup =
        backup_take(&(struct backup_plan){folder->path, backup->copy, &omitted,
                                          manager_reserve_bytes(runtime->manager), on_measured},
                    err);
    return backup->backup ||
           error_wrap(err, "the folder could not be backed up, which --no-backup skips");
}

/* Without that option, cp would write through a link that the code has left. */
static void say_how_to_undo(size_t count, const char *copy, const char *folder)
{
    AUTO_FREE char *from = shell_word(copy);
    AUTO_FREE char *to = shell_word(folder);

    fprintf(stderr,
            "cellblock: the code replaced or deleted %zu %s. To undo that:\n"
            "  cp -R --remove-destination %s/. %s\n",
            count, count == 1 ? "file" : "files", from, to);
}

static void report_shortage(const struct held_outcome *held, const char *folder)
{
    if (held->stopper) {
        AUTO_FREE char *name = shell_word(held->stopper);

        fprintf(stderr,
                "cellblock: the code was stopped before it could write to %s, for whose backup "
                "there was no room or no time; --no-backup lets it\n",
                name);
    }
    if (held->moved.count > 0) {
        AUTO_FREE char *path = path_resolve(folder, held->rescue);
        AUTO_FREE char *rescue = shell_word(path);

        fprintf(stderr,
                "cellblock: for lack of room elsewhere, %zu of the files that the code replaced or "
                "deleted %s in %s\n",
                held->moved.count, held->moved.count == 1 ? "is" : "are", rescue);
    }
    for (size_t i = 0; i < held->lost.count; i++) {
        AUTO_FREE char *name = shell_word(held->lost.items[i]);

        fprintf(stderr, "cellblock: the old %s could not be kept\n", name);
    }
}

void folder_backup_end(struct folder_backup *backup)
{
    AUTO_STRINGS struct string_list kept = {0};
    CLEANUP(held_outcome_clear) struct held_outcome held = {0};
    AUTO_FREE char *copy = TAKE(backup->copy);

    if (backup->backup)
        backup_finish(TAKE(backup->backup), &kept, &held);
    report_shortage(&held, backup->folder);
    if (kept.count > 0 && backup->is_for_person)
        fprintf(stderr, "cellblock: the earlier %s of %zu changed or deleted %s in %s\n",
                kept.count == 1 ? "version" : "versions", kept.count,
                kept.count == 1 ? "file is" : "files are", copy);
    else if (kept.count > 0)
        say_how_to_undo(kept.count, copy, backup->folder);
}
