#include "sessions/store/ballast.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/fd.h"

#define BALLAST_BYTES MIB

bool ballast_take(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct statvfs disk;

    if (fd < 0 || fstatvfs(fd, &disk) < 0 ||
        (disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < 2 * BALLAST_BYTES))
        return false;

    /* Where this is not supported, the store does without. */
    fallocate(fd, 0, 0, BALLAST_BYTES);
    return true;
}

void ballast_drop(const char *path)
{
    unlink(path);
}
