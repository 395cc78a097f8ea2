#include "sessions/workspace/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

static int open_without_links(int directory_fd, const char *path, int flags, unsigned resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .resolve = resolve | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, directory_fd, *path ? path : ".", &how, sizeof(how));
}

int beneath_open(int directory_fd, const char *path, int flags)
{
    return open_without_links(directory_fd, path, flags, RESOLVE_BENEATH | RESOLVE_NO_XDEV);
}

int beneath_open_across(int directory_fd, const char *path, int flags)
{
    return open_without_links(directory_fd, path, flags, RESOLVE_BENEATH);
}

int beneath_open_real(const char *path, int flags)
{
    return open_without_links(AT_FDCWD, path, flags, 0);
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
    return alloc_format("%s%s%s", directory, *directory && strcmp(directory, "/") != 0 ? "/" : "",
                        name);
}
