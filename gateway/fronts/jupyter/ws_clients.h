#pragma once

#include "gateway/http/request.h"
#include "gateway/server/front_options.h"
#include "sessions/kernel/public.h"
#include "sessions/policy/public.h"

/* The WebSocket clients of one kernel. A client is known by its session_id; one that disconnects
 * is remembered for a while, and is sent what it missed when it returns. */
struct ws_clients;

/* `options` must outlive it. */
struct ws_clients *ws_clients_new(struct event_base *loop, struct kernel *kernel,
                                  const struct jupyter_options *options);

/* Closes the sockets, in a way that tells clients not to reconnect. */
void ws_clients_free(struct ws_clients *ws_clients);

/* Takes the upgrade request, unless it fails. */
bool ws_clients_admit(struct ws_clients *ws_clients, struct http_request *upgrade,
                      struct owner *caller, struct error *err);

/* Except on IOPub, a message is for `client` alone. */
void ws_clients_deliver(struct ws_clients *ws_clients, struct message *message, uint64_t client);

size_t ws_clients_connections(const struct ws_clients *ws_clients);

/* A new array of the clients that could return, and how the next gateway waits for them. */
json_t *ws_clients_list(const struct ws_clients *ws_clients);
void ws_clients_expect(struct ws_clients *ws_clients, const json_t *tags);
