#include "sessions/workspace/opened.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"

#define FLAGS (O_RDONLY | O_NONBLOCK | O_CLOEXEC)

static bool look(struct opened *opened, int fd, mode_t type, mode_t permissions)
{
    mode_t lacking;

    if (fd < 0 || fstat(fd, &opened->info) < 0)
        return false;
    if ((opened->info.st_mode & S_IFMT) != type) {
        errno = ENOENT;
        return false;
    }
    lacking = permissions & ~opened->info.st_mode;
    if (lacking && geteuid() != 0 &&
        chmod(beneath_name_of(fd).text, (opened->info.st_mode & ALLPERMS) | lacking) == 0)
        opened->lent = lacking;
    return true;
}

bool opened_open(struct opened *opened, int directory_fd, const char *name, mode_t type,
                 mode_t permissions)
{
    *opened = (struct opened){.fd = openat(directory_fd, name, FLAGS | O_NOFOLLOW)};
    if (opened->fd < 0 && errno == EACCES) {
        AUTO_CLOSE int found = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

        if (look(opened, found, type, permissions))
            opened->fd = open(beneath_name_of(found).text, FLAGS);
    } else if (!look(opened, opened->fd, type, permissions)) {
        fd_close(&opened->fd);
    }
    if (opened->fd >= 0)
        fcntl(opened->fd, F_SETFL, O_NONBLOCK | O_NOATIME); /* only its owner may */
    return opened->fd >= 0;
}

void opened_close(struct opened *opened)
{
    struct stat now;

    if (opened->lent && fstat(opened->fd, &now) == 0 &&
        now.st_mode == (opened->info.st_mode | opened->lent))
        fchmod(opened->fd, opened->info.st_mode & ALLPERMS);
    opened->lent = 0;
    fd_close(&opened->fd);
}
