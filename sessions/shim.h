#pragma once

#include "protocol/control.h"
#include "sessions/session_limits.h"

/* The gateway's end of one shim: the process, and the control protocol. The shim reads from a
 * jail, so its events deserve no more trust than a kernel's. */
struct shim;

struct shim_plan {
    const char *session_id;
    int run_fd; /* the directory for its socket */
    uid_t host_id;
    const struct limits *limits;

    /* A user namespace for the session's to nest in, as struct nest; `inner_id` is 0 for none. */
    int nest_fd;
    uid_t owner_id;
    uid_t inner_id;
};

/* Each may free the shim. */
struct shim_handlers {
    /* The shim is confined, and its namespaces exist. Takes over the proxy's listener, or -1. */
    void (*on_hello)(int proxy_port, void *context);

    /* A numbered event, once. */
    void (*on_event)(const struct frame *event, struct rights *rights, void *context);

    /* The shim has ended or broken the protocol. */
    void (*on_lost)(const char *why, void *context);
};

struct shim *shim_start(struct event_base *loop, const struct shim_plan *plan,
                        const struct shim_handlers *handlers, void *context, struct error *err);

/* Kills the process. */
void shim_free(struct shim *shim);

/* Borrowed. */
int shim_pidfd(const struct shim *shim);

/* Numbers and queues a request, and takes over the descriptors in `rights`, which may be NULL. */
void shim_send(struct shim *shim, struct frame request, struct rights *rights);

/* Consumes `json`, which may be NULL. */
void shim_send_json(struct shim *shim, enum control_request type, uint32_t target, json_t *json);

/* Whether it is keeping up. Hold back clients' messages when it is not. */
bool shim_has_room(const struct shim *shim);
