#include "kernel-shim/init/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-shim/init/requests.h"
#include "protocol/base/alloc.h"

enum {
    CHUNK_BYTES = 256 * KIB,
    DRAIN_INTERVAL_MS = 5,
    DRAIN_LIMIT_MS = 60 * 1000,
};

static void copy_out(int fifo, int socket, char *chunk)
{
    /* A FIFO that has had no writer yet does not poll as ended. */
    struct pollfd ends[] = {{fifo, POLLIN, 0}, {socket, 0, 0}};

    while (poll(ends, ARRAY_LEN(ends), -1) > 0 && !ends[1].revents) {
        ssize_t len = read(fifo, chunk, CHUNK_BYTES);

        if (len <= 0 || send(socket, chunk, (size_t)len, MSG_NOSIGNAL) != len)
            return;
    }
}

/* Waits until the FIFO has room, or none has been made for a long while. */
static bool await_room(int fifo)
{
    return poll(&(struct pollfd){fifo, POLLOUT, 0}, 1, DRAIN_LIMIT_MS) > 0;
}

static void copy_in(int fifo, int socket, char *chunk)
{
    int unread = 0;

    for (ssize_t len; (len = read(socket, chunk, CHUNK_BYTES)) > 0;) {
        for (ssize_t done = 0, written; done < len; done += written) {
            written = await_room(fifo) ? write(fifo, chunk + done, (size_t)(len - done)) : -1;
            if (written < 0)
                return;
        }
    }

    /* What is in a FIFO is dropped when it is last closed, and its reader may be yet to come. */
    for (int waited_ms = 0; waited_ms < DRAIN_LIMIT_MS; waited_ms += DRAIN_INTERVAL_MS) {
        if (ioctl(fifo, FIONREAD, &unread) < 0 || unread == 0)
            return;
        poll(NULL, 0, DRAIN_INTERVAL_MS);
    }
}

static void relay(const char *path, int socket, bool is_inward)
{
    char *early = alloc_format("%s.new", path);
    char *chunk = alloc_zeroed(CHUNK_BYTES);
    int mode = is_inward ? O_RDWR : O_RDONLY;
    int fifo = mkfifo(early, 0600) == 0 ? open(early, mode | O_NONBLOCK | O_NOFOLLOW) : -1;

    if (fifo >= 0 && rename(early, path) == 0) {
        fcntl(fifo, F_SETPIPE_SZ, CHUNK_BYTES);
        (is_inward ? copy_in : copy_out)(fifo, socket, chunk);
        unlink(path);
    }
    free(early);
    free(chunk);
}

void relay_start(const char *path, int socket, bool is_inward)
{
    if (fork() != 0)
        return;

    /* Init's other descriptors must close when init closes them. */
    if (dup2(socket, STDIN_FILENO) == STDIN_FILENO) {
        closefrom(INIT_SOCKET_FD);
        relay(path, STDIN_FILENO, is_inward);
    }
    _exit(0);
}
