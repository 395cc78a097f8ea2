#include "protocol/base/rights.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/base/fd.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(RIGHTS_MAX * sizeof(int))];
};

ssize_t rights_send(int socket, const struct iovec *parts, size_t part_count,
                    const struct rights *rights)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = part_count};
    union control control = {.space = {0}};

    if (rights && rights->count > 0) {
        size_t len = rights->count * sizeof(int);

        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(len);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(len);
        memcpy(CMSG_DATA(&control.header), rights->fds, len);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t rights_receive(int socket, void *data, size_t capacity, struct rights *rights)
{
    struct iovec part = {data, capacity};
    union control control;
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    rights->count = 0;
    if (len < 0)
        return -1;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        rights->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(rights->fds, CMSG_DATA(header), rights->count * sizeof(int));
    }
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        rights_close(rights);
        errno = EMSGSIZE;
        return -1;
    }
    return len;
}

void rights_close(struct rights *rights)
{
    for (size_t i = 0; i < rights->count; i++)
        fd_close(&rights->fds[i]);
    rights->count = 0;
}
