#pragma once

/* `cellblock private-gateway` serves /v1 to the process that started it, from a state directory of
 * its own.
 *
 * It is given one end of a packet socket (see base/packet.h), and sends one packet there: either
 * {"error": TEXT}, or {"token": TEXT} with a descriptor of the directory in which it listens. When
 * the other end closes, for whatever reason, it ends its sessions and clears that directory: see
 * local_state.h. */

enum {
    PRIVATE_GATEWAY_FD = 3
};

#define PRIVATE_GATEWAY_SOCKET "gateway.sock"
