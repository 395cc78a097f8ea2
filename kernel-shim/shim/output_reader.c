#include "kernel-shim/shim/output_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"

#define CHUNK_BYTES (64 * KIB)

/* The most that Linux lets a pipe hold by default. Past it, a writer is keeping the pipe full. */
#define MAX_DRAIN_BYTES (1 * MIB)

static size_t read_chunk(struct output_reader *reader)
{
    char chunk[CHUNK_BYTES];

    if (!reader->watch || reader->ended)
        return 0;

    ssize_t result = read(reader->fd, chunk, sizeof(chunk));
    if (result < 0 && errno == EAGAIN)
        return 0;

    /* A terminal says EIO where a pipe says end of file. */
    size_t len = result > 0 ? (size_t)result : 0;
    if (len == 0) {
        reader->ended = true;
        watch_pause(reader->watch);
    }
    reader->on_bytes(reader, (struct bytes){chunk, len});
    return len;
}

static void on_readable(void *reader)
{
    read_chunk(reader);
}

void output_reader_open(struct output_reader *reader, struct event_base *loop, int fd)
{
    reader->fd = fd;
    reader->watch = watch_readable(loop, fd, on_readable, reader);
}

bool output_reader_open_pipe(struct output_reader *reader, struct event_base *loop,
                             struct rights *child_fds, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    child_fds->fds[child_fds->count++] = ends[1];

    AUTO_CLOSE int ours = ends[0];
    if (!fd_set_nonblocking(ours, err))
        return false;
    output_reader_open(reader, loop, fd_take(&ours));
    return true;
}

void output_reader_close(struct output_reader *reader)
{
    if (!reader->watch)
        return;
    watch_free(TAKE(reader->watch));
    fd_close(&reader->fd);
}

void output_reader_set_paused(struct output_reader *reader, bool paused)
{
    if (!reader->watch || reader->ended)
        return;
    if (paused)
        watch_pause(reader->watch);
    else
        watch_resume(reader->watch);
}

void output_reader_drain(struct output_reader *reader)
{
    for (size_t total = 0, len = 1; len > 0 && total < MAX_DRAIN_BYTES; total += len)
        len = read_chunk(reader);
}
