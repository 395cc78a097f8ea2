#pragma once

#include "gateway/cli/shared_folder.h"
#include "gateway/server/runtime.h"

/* Keeps what the code of `run`, `exec` or `lab` replaces or deletes in its shared folder, in a
 * directory of local_state.h. Starts as {0}. */
struct folder_backup {
    struct backup *backup;
    const char *folder;
    char *copy;
    bool is_for_person; /* who made some of the changes, and would not undo them all */
};

/* Before any code runs. It does nothing unless a jail could write to the folder. */
bool folder_backup_begin(struct folder_backup *backup, const struct runtime *runtime,
                         const char *directory, const struct shared_folder *folder,
                         struct error *err);

/* Once the sessions have ended. Says on standard error how to get back what was lost. */
void folder_backup_end(struct folder_backup *backup);
