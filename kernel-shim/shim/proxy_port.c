#include "kernel-shim/shim/proxy_port.h"

#include <netinet/in.h>

#include "protocol/base/fd.h"
#include "protocol/egress/control.h"

int proxy_port_open(struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(EGRESS_PROXY_PORT),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, EGRESS_MAX_CONNECTIONS) < 0) {
        error_errno(err, "listen on the proxy's port");
        return -1;
    }
    return fd_take(&fd);
}
