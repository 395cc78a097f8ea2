#pragma once

#include <sys/stat.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* An apply changes a host's folder only by renaming. New files wait in a *stage*, a hidden
 * directory at the top of that folder, and old ones go there. Before the first rename, a journal in
 * the state directory lists the steps. Until it is marked as done, they can be undone from it: by
 * this gateway after a failure, or by the next. These block. */

struct stage_name {
    char text[32];
};

/* The names in the stage of one step's two files. */
struct stage_name stage_name_new(size_t step);
struct stage_name stage_name_old(size_t step);

struct undo_journal {
    int fd;
    off_t head_bytes;
    struct buffer steps;
};

/* Makes the file `name`, before the stage is made. Close it afterwards, whatever the result. */
bool undo_open(struct undo_journal *journal, int directory_fd, const char *name, const char *host,
               const char *stage, struct error *err);
void undo_close(struct undo_journal *journal);

/* In the order in which they will be taken. `staged` is zeros for a deletion. `existing_len` is as
 * from leaf_existing_len. */
void undo_add(struct undo_journal *journal, size_t step, const char *path,
              const struct stat *staged, size_t existing_len);

/* Each puts that on disk. The second needs no room. */
bool undo_arm(struct undo_journal *journal, struct error *err);
bool undo_mark_done(struct undo_journal *journal, struct error *err);

/* Undoes what a journal lists, and removes its stage. A file that someone has changed since is left
 * alone. If it had an old version, the stage stays, and the error says where. With
 * `is_done`, the journal counts as marked. */
bool undo_settle(int journal_fd, bool is_done, struct error *err);
