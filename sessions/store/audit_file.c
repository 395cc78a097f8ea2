#include "sessions/store/audit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"

#define MAX_WAITING_BYTES (16 * MIB)

/* Waking the writer at once would put it in the middle of every round trip. */
enum {
    GATHER_MS = 20
};

struct journal {
    char *path;
    int64_t max_bytes;
    int64_t keep;
    struct workers *writer;
    struct timer *gather;
    struct buffer waiting;
    bool is_writing;
    bool was_failing;

    /* The writer's, while `is_writing`. */
    struct buffer batch;
    bool failed;
    struct error failure;
};

/* Afresh for each batch, so that an operator may move the file away. */
static int open_newest(const struct journal *journal, int64_t *size, struct error *err)
{
    AUTO_CLOSE int fd =
        open(journal->path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0) {
        error_errno(err, "open %s", journal->path);
        return -1;
    }
    if (!S_ISREG(info.st_mode)) {
        error_set(err, ERROR_INVALID, "%s is not a regular file", journal->path);
        return -1;
    }
    *size = info.st_size;
    return fd_take(&fd);
}

static char *name_of(const struct journal *journal, int64_t age)
{
    return age == 0 ? alloc_string(journal->path) : alloc_format("%s.%" PRId64, journal->path, age);
}

static bool rotate(const struct journal *journal, struct error *err)
{
    for (int64_t age = journal->keep; age > 0; age--) {
        AUTO_FREE char *from = name_of(journal, age - 1);
        AUTO_FREE char *to = name_of(journal, age);

        if (rename(from, to) < 0 && errno != ENOENT)
            return error_errno(err, "rename %s", from);
    }
    return true;
}

/* The length of the whole lines that fit a file of `size`. An empty file takes at least one. */
static size_t measure_share(const struct journal *journal, struct bytes lines, int64_t size)
{
    size_t room = size < journal->max_bytes ? (size_t)(journal->max_bytes - size) : 0;
    const char *end = memrchr(lines.data, '\n', room < lines.len ? room : lines.len);

    if (!end && size == 0)
        end = memchr(lines.data, '\n', lines.len);
    return end ? (size_t)(end - lines.data) + 1 : 0;
}

static bool write_lines(const struct journal *journal, struct bytes lines, struct error *err)
{
    while (lines.len > 0) {
        int64_t size = 0;
        AUTO_CLOSE int fd = open_newest(journal, &size, err);

        if (fd < 0)
            return false;

        size_t share = measure_share(journal, lines, size);
        if (!fd_write_all(fd, bytes_slice(lines, 0, share), err)) {
            /* Half a line would spoil the next one too. */
            if (ftruncate(fd, size) < 0)
                error_errno(err, "truncate");
            return error_wrap(err, "%s", journal->path);
        }
        lines = bytes_slice(lines, share, lines.len);
        if (lines.len > 0 && !rotate(journal, err))
            return false;
    }
    return true;
}

static void write_batch(void *context)
{
    struct journal *journal = context;

    journal->failed = !write_lines(journal, buffer_bytes(&journal->batch), &journal->failure);
    buffer_clear(&journal->batch);
}

static void report(struct journal *journal)
{
    if (journal->failed && !journal->was_failing)
        log_error(NULL, "audit records are being lost: %s", journal->failure.message);
    journal->was_failing = journal->failed;
}

static void on_written(void *context)
{
    struct journal *journal = context;

    journal->is_writing = false;
    report(journal);
    if (journal->waiting.len > 0)
        timer_start(journal->gather, 0);
}

static void take_batch(struct journal *journal)
{
    journal->batch = journal->waiting;
    journal->waiting = (struct buffer){0};
}

static void on_gathered(void *context)
{
    struct journal *journal = context;

    take_batch(journal);
    journal->is_writing = true;
    workers_run(journal->writer, write_batch, on_written, journal);
}

bool journal_append(struct journal *journal, const char *line)
{
    if (journal->waiting.len + strlen(line) >= MAX_WAITING_BYTES)
        return false;
    buffer_format(&journal->waiting, "%s\n", line);
    if (!journal->is_writing && !timer_is_running(journal->gather))
        timer_start(journal->gather, GATHER_MS);
    return true;
}

struct journal *journal_open(struct event_base *loop, const struct journal_options *options,
                             struct error *err)
{
    struct journal *journal = alloc_zeroed(sizeof(*journal));
    int64_t size;

    journal->path = alloc_string(options->path);
    journal->max_bytes = options->max_bytes;
    journal->keep = options->keep;
    journal->gather = timer_new(loop, on_gathered, journal);

    AUTO_CLOSE int fd = open_newest(journal, &size, err);
    journal->writer = fd >= 0 ? workers_new(loop, 1, err) : NULL;
    if (journal->writer)
        return journal;
    journal_close(journal);
    return NULL;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    workers_free(journal->writer);
    take_batch(journal);
    write_batch(journal);
    report(journal);
    timer_free(journal->gather);
    free(journal->path);
    free(journal);
}
