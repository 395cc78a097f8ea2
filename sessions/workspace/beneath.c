#include "sessions/workspace/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

int beneath_open(int directory_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
    };

    return (int)syscall(SYS_openat2, directory_fd, *path ? path : ".", &how, sizeof(how));
}

int beneath_open_real(const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

bool beneath_was_absent(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP;
}

char *beneath_read_link(int directory_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(directory_fd, name, target, sizeof(target));

    return len > 0 ? alloc_substring(target, (size_t)len) : NULL;
}

struct fd_name beneath_name_of(int fd)
{
    struct fd_name name;

    snprintf(name.text, sizeof(name.text), "/proc/self/fd/%d", fd);
    return name;
}

char *beneath_join(const char *directory, const char *name)
{
    return alloc_format("%s%s%s", directory, *directory ? "/" : "", name);
}
