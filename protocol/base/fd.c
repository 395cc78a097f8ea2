#include "protocol/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(fd_take(fd));
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

bool fd_check_spare(size_t count, struct error *err)
{
    int fds[64];
    size_t opened = 0;

    for (; opened < count && opened < ARRAY_LEN(fds); opened++) {
        fds[opened] =
            opened == 0 ? open("/", O_PATH | O_CLOEXEC) : fcntl(fds[0], F_DUPFD_CLOEXEC, 0);
        if (fds[opened] < 0)
            break;
    }

    bool has_enough =
        opened == count || error_errno(err, "the gateway is short of file descriptors (ulimit -n)");
    while (opened > 0)
        close(fds[--opened]);
    return has_enough;
}

bool fd_set_nonblocking(int fd, struct error *err)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return error_errno(err, "make a descriptor non-blocking");
    return true;
}

bool fd_write_all(int fd, struct bytes bytes, struct error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t written = write(fd, bytes.data + done, bytes.len - done);

        if (written < 0 && errno != EINTR)
            return error_errno(err, "write");
        if (written > 0)
            done += (size_t)written;
    }
    return true;
}
