#pragma once

#include "gateway/http/request.h"
#include "gateway/server/front_options.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/public.h"
#include "sessions/policy/public.h"

/* The WebSocket clients of one kernel. A client is known by its session_id; one that disconnects
 * is remembered for a while, and is sent what it missed when it returns. */
struct ws_clients;

/* `options` must outlive it. It has no kernel yet. */
struct ws_clients *ws_clients_new(struct event_base *loop, const struct jupyter_options *options);

/* Closes the sockets, in a way that tells clients not to reconnect. Accepts NULL. */
void ws_clients_free(struct ws_clients *ws_clients);

/* Closes them in a way that tells clients to come back. */
void ws_clients_send_away(struct ws_clients *ws_clients);

/* While it has no kernel, or the session holds code back, what clients send is held. */
void ws_clients_set_kernel(struct ws_clients *ws_clients, struct kernel *kernel);
void ws_clients_send_held(struct ws_clients *ws_clients);
void ws_clients_refuse_held(struct ws_clients *ws_clients, const char *why);

/* Shows a line under the oldest held cell. False if there is none. */
bool ws_clients_tell_held(struct ws_clients *ws_clients, const char *line);

/* Who sent the oldest held message; NULL if there is none. */
struct owner *ws_clients_first_sender(const struct ws_clients *ws_clients);

/* `timer`, which may be NULL, is started whenever a message is held or a client leaves. */
void ws_clients_watch(struct ws_clients *ws_clients, struct timer *timer);

/* Takes the upgrade request, unless it fails. `message_bytes` is the session's limit. */
bool ws_clients_admit(struct ws_clients *ws_clients, struct http_request *upgrade,
                      struct owner *caller, size_t message_bytes, struct error *err);

/* Except on IOPub, a message is for `client` alone. */
void ws_clients_deliver(struct ws_clients *ws_clients, struct message *message, uint64_t client);

size_t ws_clients_connections(const struct ws_clients *ws_clients);

/* A new array of the clients that could return, and how the next gateway waits for them. */
json_t *ws_clients_list(const struct ws_clients *ws_clients);
void ws_clients_expect(struct ws_clients *ws_clients, const json_t *tags);
