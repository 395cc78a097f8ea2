#include "kernel-shim/shim/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"

#define CHUNK_BYTES (64 * KIB)

/* The most that Linux lets a pipe hold by default. Past it, a writer is keeping the pipe full. */
#define MAX_DRAIN_BYTES (1 * MIB)

static size_t read_chunk(struct tap *tap)
{
    char chunk[CHUNK_BYTES];

    if (!tap->watch || tap->ended)
        return 0;

    ssize_t result = read(tap->fd, chunk, sizeof(chunk));
    if (result < 0 && errno == EAGAIN)
        return 0;

    /* A terminal says EIO where a pipe says end of file. */
    size_t len = result > 0 ? (size_t)result : 0;
    if (len == 0) {
        tap->ended = true;
        watch_pause(tap->watch);
    }
    tap->on_bytes(tap, (struct bytes){chunk, len});
    return len;
}

static void on_readable(void *tap)
{
    read_chunk(tap);
}

void tap_open(struct tap *tap, struct event_base *loop, int fd)
{
    tap->fd = fd;
    tap->watch = watch_readable(loop, fd, on_readable, tap);
}

bool tap_open_pipe(struct tap *tap, struct event_base *loop, struct rights *child_fds,
                   struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    child_fds->fds[child_fds->count++] = ends[1];

    AUTO_CLOSE int ours = ends[0];
    if (!fd_set_nonblocking(ours, err))
        return false;
    tap_open(tap, loop, fd_take(&ours));
    return true;
}

void tap_close(struct tap *tap)
{
    if (!tap->watch)
        return;
    watch_free(TAKE(tap->watch));
    fd_close(&tap->fd);
}

void tap_set_paused(struct tap *tap, bool paused)
{
    if (!tap->watch || tap->ended)
        return;
    if (paused)
        watch_pause(tap->watch);
    else
        watch_resume(tap->watch);
}

void tap_drain(struct tap *tap)
{
    for (size_t total = 0, len = 1; len > 0 && total < MAX_DRAIN_BYTES; total += len)
        len = read_chunk(tap);
}
