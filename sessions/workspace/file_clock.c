#include "sessions/workspace/file_clock.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "protocol/base/clock.h"
#include "protocol/base/fd.h"

enum {
    MAX_TOUCHES = 3 /* a tick may come between two */
};

static int64_t microseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int64_t file_clock_read_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return microseconds(now);
}

/* A file that changes twice in a tick, and is looked at in between, gets the exact time. That is
 * then the least that any file gets, on every file system. */
int64_t file_clock_advance_us(void)
{
    int64_t now_us = clock_wall_us();
    AUTO_CLOSE int fd = memfd_create("clock", MFD_CLOEXEC);
    struct stat status;

    for (int i = 0; fd >= 0 && i <= MAX_TOUCHES && fstat(fd, &status) == 0; i++) {
        if (microseconds(status.st_ctim) > now_us)
            return microseconds(status.st_ctim);
        futimens(fd, NULL);
    }
    return file_clock_read_us();
}
