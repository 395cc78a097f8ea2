#pragma once

#include "sessions/session/ops.h"

/* The operations on servers that listen in a session's jail. None wakes a session: no server
 * outlasts a sleep. */

/* The outcome's `ports` are those that a visit can reach, in order. This is not activity. */
struct pending *ops_list_ports(struct manager *manager, const struct owner *caller,
                               const struct found *found, struct error *err);

/* One request to a port. It holds the session, as a connected client does. */
struct port_visit;

struct port_visit_plan {
    uint16_t port;
    enum port_request_kind kind;
    void (*on_change)(void *context); /* as for port_call_new */
    void *context;
};

/* A session that is stopped or paused is an ERROR_CONFLICT. */
struct port_visit *ops_visit_port(struct manager *manager, const struct owner *caller,
                                  const struct found *found, const struct port_visit_plan *plan,
                                  struct error *err);
void port_visit_free(struct port_visit *visit);

/* Borrowed. */
struct port_call *port_visit_call(const struct port_visit *visit);

/* The session's secret for signing links to its ports and files; NULL if no link is valid. It goes
 * wherever the record does. */
const char *ops_link_key(const struct record *record);

/* The same, but each makes and stores one if need be, and records that a link was made. */
const char *ops_grant_port(struct manager *manager, const struct owner *caller,
                           const struct found *found, uint16_t port, int64_t expires_us,
                           struct error *err);
const char *ops_grant_file(struct manager *manager, const struct owner *caller,
                           const struct found *found, const char *path, int64_t expires_us,
                           struct error *err);

/* Forgets the key. */
bool ops_revoke_ports(struct manager *manager, const struct owner *caller,
                      const struct found *found, struct error *err);
