#include "sessions/session/move/packer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/fd.h"
#include "protocol/ipc/tarball.h"

enum {
    END_TIMEOUT_MS = 2000
};

static bool make_pair(int type, int *ours, int *theirs, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");
    *ours = ends[0];
    *theirs = ends[1];
    return fd_set_nonblocking(*ours, err);
}

bool packer_start(struct packer *packer, const struct string_list *arguments, struct error *err)
{
    AUTO_CLOSE int stream = -1;
    AUTO_CLOSE int verdict = -1;

    if (!make_pair(SOCK_STREAM, &packer->stream, &stream, err) ||
        !make_pair(SOCK_SEQPACKET, &packer->verdict, &verdict, err))
        return false;
    packer->pidfd = child_spawn(&(struct child_plan){.helper = "cellblock-tarball",
                                                     .args = (const char *const *)arguments->items,
                                                     .error_fd = -1,
                                                     .fds = {stream, verdict},
                                                     .fd_count = 2},
                                err);
    return packer->pidfd >= 0;
}

enum move_progress packer_poll(struct packer *packer, struct error *err)
{
    char text[sizeof(err->message)] = "";
    ssize_t len = read(packer->verdict, text, sizeof(text) - 1);

    if (len < 0 && errno == EAGAIN)
        return MOVE_WORKING;
    if (strcmp(text, TARBALL_DONE) == 0)
        return MOVE_READY;
    error_set(err, ERROR_FAILED, "the tarball: %s", len > 0 ? text : "cellblock-tarball has died");
    return MOVE_FAILED;
}

void packer_close(struct packer *packer)
{
    child_kill(packer->pidfd);
    child_await(packer->pidfd, END_TIMEOUT_MS);
    fd_close(&packer->pidfd);
    fd_close(&packer->stream);
    fd_close(&packer->verdict);
}
