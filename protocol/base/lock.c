#include "protocol/base/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "protocol/base/clock.h"
#include "protocol/base/log.h"

enum {
    PATIENCE_MS = 3000,
    RETRY_US = 10000
};

static bool is_held_elsewhere(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool lock_take_over(int fd, const char *name)
{
    int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;

    if (is_held_elsewhere(fd))
        log_info(NULL, "waiting for another process to release %s", name);
    while (is_held_elsewhere(fd) && clock_now_ms() < deadline_ms)
        usleep(RETRY_US);
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}
