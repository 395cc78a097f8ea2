#pragma once

#include "gateway/fronts/jupyter/options.h"
#include "gateway/http/request.h"
#include "sessions/kernel/kernel.h"
#include "sessions/policy/owner.h"

/* The WebSocket clients of one kernel. A client is known by its session_id; one that disconnects
 * is remembered for a while, and is sent what it missed when it returns. */
struct audience;

/* `options` must outlive it. */
struct audience *audience_new(struct event_base *loop, struct kernel *kernel,
                              const struct jupyter_options *options);

/* Closes the sockets, in a way that tells clients not to reconnect. */
void audience_free(struct audience *audience);

/* Takes the upgrade request, unless it fails. */
bool audience_admit(struct audience *audience, struct http_request *upgrade, struct owner *caller,
                    struct error *err);

/* Except on IOPub, a message is for `client` alone. */
void audience_deliver(struct audience *audience, struct message *message, uint64_t client);

size_t audience_connections(const struct audience *audience);

/* A new array of the clients that could return, and how the next gateway waits for them. */
json_t *audience_list(const struct audience *audience);
void audience_expect(struct audience *audience, const json_t *tags);
