#pragma once

#include "gateway/http/request.h"
#include "protocol/jupyter/compose.h"
#include "protocol/jupyter/framing.h"

/* jupyter_server's gateway clients stop reading for good at a binary frame, or at a message over
 * 10 MiB, and their notebook hangs. They get a notice in place of either. */

/* Whether the upgrade comes from the classes in our Python package, which have neither fault. */
bool stock_client_is_ruled_out(const struct http_request *upgrade);

/* Whether it comes from jupyter_server's WebSocket relay. Its other client, the one that nbclient
 * uses, shows itself only later, by sending messages that name no channel. */
bool stock_client_is_relay(const struct http_request *upgrade);

bool stock_client_can_take(const struct framed *framed);

/* Passes `deliver` whatever should be sent in place of `framed`. */
void stock_client_substitute(const struct framed *framed, const struct author *author,
                             void (*deliver)(struct message *message, void *context),
                             void *context);
