/* A WebSocket that carries a terminal's bytes both ways, and nothing else, so that a terminal
 * emulator can be joined to it as it is. */

#include "gateway/fronts/common/terminal_socket.h"
#include "gateway/fronts/v1/command_clients.h"

void v1_command_attach(const struct call *call, struct command *command)
{
    static const struct terminal_protocol plain_bytes = {0};
    const struct v1 *v1 = call->front;

    terminal_socket_attach(v1->loop, call->request, command, &plain_bytes, v1->keepalive_ms);
}
