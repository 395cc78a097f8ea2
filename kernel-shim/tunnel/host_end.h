#pragma once

#include <poll.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* The relay's end of a tunnel. To the shim it is a jail's init, and every port that listens in the
 * guest listens on its loopback too. */
struct host_end;

/* Takes over the link and the shim's packet socket, neither of which may block. Borrows the guest's
 * `settings`. */
struct host_end *host_end_new(int link, int shim, struct bytes settings);
void host_end_free(struct host_end *end);

/* As tunnel_turn, with one descriptor of the caller's. */
bool host_end_turn(struct host_end *end, struct pollfd *other, int timeout_ms, struct error *err);

/* Whether the guest has said that its init runs. */
bool host_end_is_ready(const struct host_end *end);
