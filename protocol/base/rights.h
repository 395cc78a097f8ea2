#pragma once

#include <stddef.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Descriptors that travel with bytes on a unix socket. */

enum {
    RIGHTS_MAX = 8
};

struct rights {
    int fds[RIGHTS_MAX];
    size_t count;
};

/* As sendmsg and recvmsg, without SIGPIPE and retried after a signal. `rights` may be NULL when
 * sending. Received descriptors are close-on-exec and belong to the caller. A datagram or a set
 * of descriptors that does not fit fails with EMSGSIZE. */
ssize_t rights_send(int socket, const struct iovec *parts, size_t part_count,
                    const struct rights *rights);
ssize_t rights_receive(int socket, void *data, size_t capacity, struct rights *rights);

/* Closes those that were not taken with fd_take. */
void rights_close(struct rights *rights);
