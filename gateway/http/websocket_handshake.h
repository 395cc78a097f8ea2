#pragma once

#include <stdbool.h>

struct http_request;
struct socket;

/* Whether the request offers `protocol`, which may be NULL. */
bool websocket_handshake_offers(const struct http_request *request, const char *protocol);

/* Ends the request: with 101, selecting `protocol` unless it is NULL, or else with an error and a
 * NULL result. The caller takes over the socket. */
struct socket *websocket_handshake(struct http_request *request, const char *protocol);
