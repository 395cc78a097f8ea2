#pragma once

#include <stdint.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "protocol/base/string_list.h"
#include "sessions/workspace/changes.h"

/* The paths that changed most recently, each once. The oldest make room for the newest. Times are
 * microseconds since the epoch, so that they compare with those of files. */
struct journal {
    TAILQ_HEAD(journal_entries, journal_entry) entries; /* newest first */
    void *by_path;
    size_t count;
    int64_t dropped_us; /* when the latest that made room had been noted */
};

void journal_init(struct journal *journal);
void journal_clear(struct journal *journal);

/* `now_us` never goes back. `written_us` is 0 if the file is only suspected; its own time then
 * decides. */
void journal_note(struct journal *journal, const char *path, int64_t now_us, int64_t written_us);
void journal_forget(struct journal *journal, const char *path);

/* Adds, in order, up to `max_paths` that were written after `mark` and are regular files.
 * Returns whether those are all that were noted. */
bool journal_since(const struct journal *journal, int root_fd, struct changes_mark mark,
                   size_t max_paths, struct string_list *paths);

/* Whether a file's own time allows that it changed after `time_us`. */
bool journal_is_newer(const struct stat *status, int64_t time_us);
