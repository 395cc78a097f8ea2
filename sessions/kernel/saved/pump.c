#include "sessions/kernel/saved/pump.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"

enum {
    CHUNK_BYTES = 256 * KIB,
    SOCKET_BYTES = 1 * MIB,
    WRITEBACK_BYTES = 8 * MIB,
};

struct pump {
    struct pump_plan plan;
    int file, socket, finished;
    struct watch *watch;
    atomic_int owners; /* the thread and the loop */
    atomic_bool is_cancelled;

    /* The thread's, until it has written to `finished`. */
    int64_t received;
    bool is_ok;
    struct error err;
};

static void release(struct pump *pump)
{
    if (atomic_fetch_sub(&pump->owners, 1) > 1)
        return;
    fd_close(&pump->file);
    fd_close(&pump->socket);
    fd_close(&pump->finished);
    free(pump);
}

static bool blame_disk(struct error *err)
{
    if (err->errnum == ENOSPC || err->errnum == EDQUOT)
        err->kind = ERROR_NO_SPACE;
    return false;
}

static bool receive(struct pump *pump, struct error *err)
{
    AUTO_FREE char *chunk = alloc_zeroed(CHUNK_BYTES);
    int64_t flushed = 0;
    ssize_t len;

    while ((len = recv(pump->socket, chunk, CHUNK_BYTES, MSG_WAITALL)) > 0) {
        if (len > pump->plan.max_bytes - pump->received) {
            return error_set(err, ERROR_TOO_LARGE,
                             "the kernel's state is over the limit of %" PRId64 " bytes",
                             pump->plan.max_bytes);
        }
        if (!fd_write_all(pump->file, (struct bytes){chunk, (size_t)len}, err))
            return blame_disk(err);
        pump->received += len;

        /* The disk works meanwhile, and leaves the last sync little to do. */
        if (pump->received - flushed >= WRITEBACK_BYTES) {
            sync_file_range(pump->file, flushed, pump->received - flushed, SYNC_FILE_RANGE_WRITE);
            flushed = pump->received;
        }
    }
    if (pump->is_cancelled || fdatasync(pump->file) == 0)
        return true;
    error_errno(err, "sync the saved state");
    return blame_disk(err);
}

static bool send_range(struct pump *pump, uint64_t start, uint64_t len, struct error *err)
{
    off_t offset = (off_t)MIN(start, INT64_MAX / 2);

    while (len > 0) {
        ssize_t sent = sendfile(pump->socket, pump->file, &offset, MIN(len, WRITEBACK_BYTES));

        if (sent < 0 && errno != EPIPE && errno != ECONNRESET)
            return error_errno(err, "read the saved state");
        if (sent <= 0)
            return shutdown(pump->socket, SHUT_RDWR) == 0 || error_errno(err, "hang up");
        len -= (uint64_t)sent;
    }
    return true;
}

static bool send_ranges(struct pump *pump, struct error *err)
{
    uint64_t request[2];

    while (recv(pump->socket, request, sizeof(request), MSG_WAITALL) == sizeof(request)) {
        if (!send_range(pump, le64toh(request[0]), le64toh(request[1]), err))
            return false;
    }
    return true;
}

static void *run(void *context)
{
    struct pump *pump = context;

    fd_write_all(pump->socket, pump->plan.greeting, &pump->err);
    if (pump->plan.mode == PUMP_RECEIVE)
        pump->is_ok = receive(pump, &pump->err);
    else if (pump->plan.mode == PUMP_SEND_ALL)
        pump->is_ok = send_range(pump, 0, UINT64_MAX, &pump->err);
    else
        pump->is_ok = send_ranges(pump, &pump->err);
    eventfd_write(pump->finished, 1);
    release(pump);
    return NULL;
}

static void on_finished(void *context)
{
    struct pump *pump = context;
    struct error err = pump->err;

    watch_free(TAKE(pump->watch));
    pump->plan.done(pump->received, pump->is_ok ? NULL : &err, pump->plan.context);
}

static bool start_thread(struct pump *pump, struct error *err)
{
    sigset_t all;
    sigset_t previous;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pump->owners++;

    int failure = pthread_create(&thread, NULL, run, pump);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (failure == 0)
        return pthread_detach(thread) == 0;
    pump->owners--;
    return error_set(err, ERROR_UNAVAILABLE, "start a thread: %s", strerror(failure));
}

static bool open_descriptors(struct pump *pump, int *far_end, struct error *err)
{
    int pair[2];

    pump->file = fcntl(pump->plan.file, F_DUPFD_CLOEXEC, 0);
    if (pump->file >= 0)
        pump->finished = eventfd(0, EFD_CLOEXEC);
    if (pump->finished < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "open a channel to the kernel");
    for (size_t i = 0; i < ARRAY_LEN(pair); i++)
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    pump->socket = pair[0];
    *far_end = pair[1];
    return true;
}

struct pump *pump_start(struct event_base *loop, struct pump_plan plan, int *far_end,
                        struct error *err)
{
    struct pump *pump = alloc_zeroed(sizeof(*pump));
    AUTO_CLOSE int theirs = -1;

    pump->plan = plan;
    pump->file = pump->socket = pump->finished = -1;
    pump->owners = 1;
    if (!open_descriptors(pump, &theirs, err) || !start_thread(pump, err)) {
        release(pump);
        return NULL;
    }
    pump->watch = watch_readable(loop, pump->finished, on_finished, pump);
    *far_end = fd_take(&theirs);
    return pump;
}

void pump_free(struct pump *pump)
{
    if (!pump)
        return;
    watch_free(pump->watch);
    pump->is_cancelled = true;
    shutdown(pump->socket, SHUT_RDWR);
    release(pump);
}
