#pragma once

#include "gateway/cluster/peer.h"

/* Carries a WebSocket's bytes between a client and a node, unread, each way no faster than they
 * are taken. When either end closes, so does the other. It frees itself. */

/* Takes over both. The hop has read the head of a 101. */
void tunnel_open(struct socket *client, struct hop *hop);
