#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "protocol/base/error.h"

/* Finds the files and links in which two trees differ, as leaf.h judges them. It reads their
 * bytes, since a jail can set a file's mtime, unless both trees have the very same file. */

enum change_kind {
    CHANGE_ADDED,
    CHANGE_MODIFIED,
    CHANGE_DELETED,
};

/* "added", "modified" or "deleted". */
const char *change_kind_name(enum change_kind kind);

struct change {
    char *path; /* relative; need not be UTF-8 */
    enum change_kind kind;
};

/* In the order of the paths' bytes. Starts as {0}. */
struct change_list {
    struct change *items;
    size_t count;
};

const struct change *change_list_find(const struct change_list *list, const char *path);
void change_list_clear(struct change_list *list);
#define AUTO_CHANGE_LIST CLEANUP(change_list_clear)

struct comparison {
    /* Whether to report a leaf, or to look into a directory. NULL takes all. */
    bool (*is_wanted)(const char *path, const char *name, bool is_directory, const void *context);
    const void *context;
    size_t max_count;                /* more is an ERROR_TOO_LARGE; 0 for no limit */
    const atomic_bool *is_cancelled; /* may be NULL */
    size_t *unreadable_count;        /* if set, a closed directory is counted, and is no error */
};

/* Fills an empty `found`. A descriptor of -1 is an empty tree. It blocks. */
bool comparison_run(const struct comparison *comparison, int old_fd, int new_fd,
                    struct change_list *found, struct error *err);
