#pragma once

#include <sys/queue.h>

#include "sessions/policy/public.h"

/* A session's way out: its rules, and a proxy that runs only while the jail is using it. */
struct network;

/* A wait for new rules to be in force. It lives in whatever waits: set the first two members, and
 * zero the rest. */
struct network_change {
    void (*done)(void *context); /* the session may be gone by then */
    void *context;
    TAILQ_ENTRY(network_change) entry;
    struct network *network; /* while it waits */
    int64_t serial;
};

/* Takes over what is in `rules`. `secrets` is as in sealed_secrets.h. `on_use` runs for each
 * connection that is not refused. */
struct network *network_new(const struct part_context *part, uid_t host_id,
                            struct egress_rules *rules, json_t *secrets,
                            void (*on_use)(void *context), void *context);
void network_free(struct network *network);

/* Takes over the socket that listens on a new shim's loopback; -1 when the shim has gone. Either
 * cuts the connections that came through the last one. */
void network_use_listener(struct network *network, int listener);

/* Borrowed; -1 while no proxy runs. */
int network_proxy_pidfd(const struct network *network);

/* Borrowed: as network_new was given them. */
json_t *network_secrets(const struct network *network);

/* A new {"allow": [...]}. */
json_t *network_to_json(const struct network *network);

/* Takes over what is in `rules`, as a spare's first. A proxy that runs already does not hear. */
void network_assign(struct network *network, struct egress_rules *rules);

/* Replaces the rules with those of `wish`, for the token named `actor`. `change` may be NULL. */
bool network_set(struct network *network, json_t *wish, const char *actor,
                 struct network_change *change, struct error *err);

/* Stops waiting; the rules change all the same. Accepts one that is not waiting. */
void network_cancel_change(struct network_change *change);
