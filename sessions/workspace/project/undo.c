#include "sessions/workspace/project/undo.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/string_list.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/leaf.h"

/* A journal is a row of texts that each end with a NUL: the folder, the stage's name, and then
 * three for each step: "STEP EXISTING_LEN", the identity of the new file, and the path. */

#define MAX_JOURNAL_BYTES (256 * MIB)

enum {
    HEAD_TEXTS = 2,
    STEP_TEXTS = 3,
};

struct stage_name stage_name_new(size_t step)
{
    struct stage_name name;

    snprintf(name.text, sizeof(name.text), "%zu.new", step);
    return name;
}

struct stage_name stage_name_old(size_t step)
{
    struct stage_name name;

    snprintf(name.text, sizeof(name.text), "%zu.old", step);
    return name;
}

/* A rename changes none of these, and a write does. */
static char *identify(const struct stat *info)
{
    return alloc_format("%llu %lld %lld.%ld", (unsigned long long)info->st_ino,
                        (long long)info->st_size, (long long)info->st_mtim.tv_sec,
                        info->st_mtim.tv_nsec);
}

static void add_text(struct buffer *out, const char *text)
{
    buffer_append(out, (struct bytes){text, strlen(text) + 1});
}

static bool append(int fd, const struct buffer *texts, struct error *err)
{
    if (!fd_write_all(fd, buffer_bytes(texts), err))
        errno = err->errnum;
    else if (fdatasync(fd) == 0)
        return true;
    return place_explain(err, "the apply's journal");
}

bool undo_open(struct undo_journal *journal, int directory_fd, const char *name, const char *host,
               const char *stage, struct error *err)
{
    AUTO_BUFFER struct buffer head = {0};

    add_text(&head, host);
    add_text(&head, stage);
    *journal = (struct undo_journal){
        openat(directory_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
        (off_t)head.len,
        {0}};
    if (journal->fd < 0 || fsync(directory_fd) < 0)
        return place_explain(err, "the apply's journal");
    return append(journal->fd, &head, err);
}

void undo_close(struct undo_journal *journal)
{
    fd_close(&journal->fd);
    buffer_clear(&journal->steps);
}

void undo_add(struct undo_journal *journal, size_t step, const char *path,
              const struct stat *staged, size_t existing_len)
{
    AUTO_FREE char *numbers = alloc_format("%zu %zu", step, existing_len);
    AUTO_FREE char *identity = identify(staged);

    add_text(&journal->steps, numbers);
    add_text(&journal->steps, identity);
    add_text(&journal->steps, path);
}

bool undo_arm(struct undo_journal *journal, struct error *err)
{
    return append(journal->fd, &journal->steps, err);
}

bool undo_mark_done(struct undo_journal *journal, struct error *err)
{
    return (ftruncate(journal->fd, journal->head_bytes) == 0 && fdatasync(journal->fd) == 0) ||
           error_errno(err, "end the apply's journal");
}

/* Whether nothing of the host's is left only in the stage. The step may be at any point. */
static bool undo_step(int host_fd, int stage_fd, char *const texts[STEP_TEXTS])
{
    char *rest;
    struct stage_name old_name = stage_name_old(strtoull(texts[0], &rest, 10));
    const char *name;
    AUTO_CLOSE int fd = leaf_open_parent(host_fd, texts[2], &name);
    struct stat old, now = {0};
    bool has_old = fstatat(stage_fd, old_name.text, &old, AT_SYMLINK_NOFOLLOW) == 0;

    if (!has_old && errno != ENOENT)
        return false;

    bool is_there = fd >= 0 && fstatat(fd, name, &now, AT_SYMLINK_NOFOLLOW) == 0;
    AUTO_FREE char *identity = identify(&now);
    bool is_ours = is_there && strcmp(identity, texts[1]) == 0;

    if (is_ours && (!has_old || S_ISDIR(old.st_mode)) && unlinkat(fd, name, 0) < 0)
        return false;
    if (!has_old) {
        leaf_remove_parents(host_fd, texts[2], strtoull(rest, NULL, 10));
        return true;
    }
    if (is_there && !is_ours)
        return now.st_ino == old.st_ino;
    return renameat(stage_fd, old_name.text, fd, name) == 0;
}

static bool settle(const struct string_list *texts, bool is_done, struct error *err)
{
    const char *host = texts->items[0];
    const char *stage = texts->items[1];
    AUTO_CLOSE int host_fd = beneath_open_real(host, O_PATH | O_DIRECTORY);
    struct stat top;
    bool is_whole = true;

    if (host_fd < 0 || fstat(host_fd, &top) < 0 || !acting_begin(&top))
        return error_errno(err, "open %s", host);

    AUTO_CLOSE int stage_fd = beneath_open(host_fd, stage, O_PATH | O_DIRECTORY);
    if (stage_fd < 0)
        return errno == ENOENT || error_errno(err, "open %s/%s", host, stage);
    for (size_t step = is_done ? 0 : (texts->count - HEAD_TEXTS) / STEP_TEXTS; step-- > 0;)
        is_whole &= undo_step(host_fd, stage_fd, &texts->items[HEAD_TEXTS + step * STEP_TEXTS]);
    if (!is_whole)
        return error_set(err, ERROR_FAILED,
                         "some files could not be put back, and their old versions are in %s/%s",
                         host, stage);
    return tree_remove(host_fd, stage, err);
}

bool undo_settle(int journal_fd, bool is_done, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};
    AUTO_STRINGS struct string_list texts = {0};

    if (!file_read(beneath_name_of(journal_fd).text, MAX_JOURNAL_BYTES, &file, err))
        return false;

    /* A text that was cut short is from before the first step. */
    for (size_t at = 0; at < file.len && at + strlen(file.data + at) < file.len;
         at += strlen(file.data + at) + 1)
        string_list_add(&texts, file.data + at);

    bool is_settled = texts.count < HEAD_TEXTS || settle(&texts, is_done, err);

    acting_end();
    return is_settled;
}
