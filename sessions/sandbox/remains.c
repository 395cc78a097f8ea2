#include "sessions/sandbox/remains.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/limits/proc_scan.h"

enum {
    PATIENCE_MS = 30 * 1000,
    POLL_MS = 2,
};

struct remains {
    int *pidfds;
    size_t count;
    int staying_init; /* its directory in /proc, or -1 */
};

struct remains *remains_new(void)
{
    struct remains *remains = alloc_zeroed(sizeof(*remains));

    remains->staying_init = -1;
    return remains;
}

void remains_free(struct remains *remains)
{
    if (!remains)
        return;
    for (size_t i = 0; i < remains->count; i++)
        fd_close(&remains->pidfds[i]);
    fd_close(&remains->staying_init);
    free(remains->pidfds);
    free(remains);
}

void remains_add_process(struct remains *remains, int pidfd)
{
    remains->pidfds = alloc_resize(remains->pidfds, remains->count + 1, sizeof(int));
    remains->pidfds[remains->count++] = fcntl(pidfd, F_DUPFD_CLOEXEC, 0);
}

void remains_add_descendants(struct remains *remains, int init_pidfd)
{
    if (init_pidfd >= 0)
        remains->staying_init = proc_scan_open(init_pidfd, &(pid_t){0});
}

bool remains_await(const struct remains *remains)
{
    int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;

    for (size_t i = 0; i < remains->count; i++) {
        if (!child_await(remains->pidfds[i], (int)MAX(deadline_ms - clock_now_ms(), 0)))
            return false;
    }
    while (remains->staying_init >= 0 && proc_scan_load(remains->staying_init).tasks > 1) {
        if (clock_now_ms() > deadline_ms)
            return false;
        usleep(POLL_MS * 1000);
    }
    return true;
}
