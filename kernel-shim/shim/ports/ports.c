#include "kernel-shim/shim/ports/ports.h"

#include <sys/socket.h>

#include "kernel-shim/shim/ports/relay.h"
#include "protocol/base/fd.h"
#include "protocol/egress/control.h"

static bool is_reserved(const struct ports *ports, uint16_t port)
{
    return port == EGRESS_PROXY_PORT || ports->is_kernels(port, ports->context);
}

static void write_list(const struct ports *ports, struct buffer *out)
{
    uint16_t found[LISTENERS_MAX];
    size_t count = listeners_read(&ports->listeners, found);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (!is_reserved(ports, found[i]))
            found[kept++] = found[i];
    }
    port_frame_write(out,
                     (struct port_frame){.type = PORT_FRAME_DATA,
                                         .body = {(const char *)found, kept * sizeof(*found)}});
}

void ports_take_request(struct ports *ports, const struct frame *request, struct rights *rights)
{
    uint16_t port = (uint16_t)request->header.target;
    AUTO_BUFFER struct buffer answer = {0};

    if (rights->count != 1)
        return;
    if (request->header.type == REQUEST_LIST_PORTS)
        write_list(ports, &answer);
    else if (is_reserved(ports, port))
        port_frame_write_failure(&answer, PORT_RESERVED, "");
    else if (ports->call_count == PORT_MAX_CALLS)
        port_frame_write_failure(&answer, PORT_BUSY, "");
    else
        port_relay_start(ports->loop, fd_take(&rights->fds[0]), port, request->header.argument,
                         &ports->call_count);

    /* A new socket has room for this much. */
    if (answer.len > 0)
        send(rights->fds[0], answer.data, answer.len, MSG_NOSIGNAL);
}
