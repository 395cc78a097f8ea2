#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"
#include "sessions/workspace/project/held_files.h"

/* Keeps what code replaces or deletes in a folder that it writes to directly. The folder's files
 * and links are copied beforehand, but for caches, and the copy of each that has not changed is
 * removed afterwards. Where that would take long, the largest are left to held_files.h, whose
 * terms apply. These block. */
struct backup;

struct backup_plan {
    const char *folder;
    const char *copy;                  /* a directory to make */
    const struct string_list *omitted; /* absolute paths */
    int64_t reserve_bytes;             /* to leave free on the disk */

    /* Told how much there is to copy, before that begins. */
    void (*on_measured)(int64_t bytes, size_t unreadable_count);
};

/* A failure leaves no copy. */
struct backup *backup_take(const struct backup_plan *plan, struct error *err);

/* Once nothing writes to the folder. Adds the relative paths of what stays in the copy, which goes
 * if there are none, and frees the backup. */
void backup_finish(struct backup *backup, struct string_list *kept, struct held_outcome *held);
