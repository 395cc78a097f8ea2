#include "sessions/workspace/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/utf8.h"
#include "sessions/policy/public.h"
#include "sessions/workspace/beneath.h"

enum {
    MAX_ENTRIES = 2048,
    FILE_CLOCK_LAG_US = 10000, /* files are stamped by a clock that moves once a tick */
};

struct journal_entry {
    TAILQ_ENTRY(journal_entry) link;
    char *path;
    int64_t noted_us;
    int64_t written_us;
};

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct journal_entry *)a)->path, ((const struct journal_entry *)b)->path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct journal_entry *find(const struct journal *journal, const char *path)
{
    struct journal_entry key = {.path = (char *)path};
    struct journal_entry **found = tfind(&key, &journal->by_path, compare_entries);

    return found ? *found : NULL;
}

static void drop(struct journal *journal, struct journal_entry *entry)
{
    tdelete(entry, &journal->by_path, compare_entries);
    TAILQ_REMOVE(&journal->entries, entry, link);
    journal->count--;
    free(entry->path);
    free(entry);
}

static struct journal_entry *oldest(const struct journal *journal)
{
    return TAILQ_LAST(&journal->entries, journal_entries);
}

void journal_init(struct journal *journal)
{
    *journal = (struct journal){0};
    TAILQ_INIT(&journal->entries);
}

void journal_clear(struct journal *journal)
{
    while (journal->count > 0)
        drop(journal, oldest(journal));
}

void journal_note(struct journal *journal, const char *path, int64_t now_us, int64_t written_us)
{
    struct journal_entry *entry = find(journal, path);

    if (entry) {
        TAILQ_REMOVE(&journal->entries, entry, link);
    } else {
        entry = alloc_zeroed(sizeof(*entry));
        entry->path = alloc_string(path);
        alloc_check(tsearch(entry, &journal->by_path, compare_entries));
        journal->count++;
    }
    entry->noted_us = now_us;
    entry->written_us = MAX(entry->written_us, written_us);
    TAILQ_INSERT_HEAD(&journal->entries, entry, link);
    if (journal->count > MAX_ENTRIES) {
        journal->dropped_us = oldest(journal)->noted_us;
        drop(journal, oldest(journal));
    }
}

void journal_forget(struct journal *journal, const char *path)
{
    struct journal_entry *entry = find(journal, path);

    if (entry)
        drop(journal, entry);
}

static int64_t changed_us(const struct stat *status)
{
    return status->st_ctim.tv_sec * 1000000 + status->st_ctim.tv_nsec / 1000;
}

bool journal_is_newer(const struct stat *status, int64_t time_us)
{
    return changed_us(status) > time_us - FILE_CLOCK_LAG_US;
}

/* Clears `*is_sure` if the file may be there, and cannot be looked at. */
static bool qualifies(const struct journal_entry *entry, int root_fd, struct changes_mark mark,
                      bool *is_sure)
{
    AUTO_CLOSE int fd = beneath_open(root_fd, entry->path, O_PATH);
    struct stat status;

    if (fd < 0 && !beneath_was_absent(errno))
        *is_sure = false;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           (entry->written_us > mark.at_us || changed_us(&status) >= mark.files_us);
}

bool journal_since(const struct journal *journal, int root_fd, struct changes_mark mark,
                   size_t max_paths, struct string_list *paths)
{
    bool is_whole = journal->dropped_us <= mark.at_us;

    for (const struct journal_entry *entry = TAILQ_FIRST(&journal->entries);
         entry && entry->noted_us > mark.at_us; entry = TAILQ_NEXT(entry, link)) {
        if (!qualifies(entry, root_fd, mark, &is_whole))
            continue;
        if (paths->count == max_paths) {
            is_whole = false;
            break;
        }

        AUTO_FREE char *path = home_spell(entry->path);
        utf8_mask_invalid(path);
        string_list_add(paths, path);
    }
    if (paths->count > 1)
        qsort(paths->items, paths->count, sizeof(*paths->items), compare_paths);
    return is_whole;
}
