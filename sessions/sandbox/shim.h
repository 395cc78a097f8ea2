#pragma once

#include "protocol/ipc/control.h"
#include "sessions/policy/public.h"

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

/* The first three may free the shim. */
struct shim_handlers {
    /* The shim is confined, and its namespaces exist. Takes over the proxy's listener, or -1. */
    void (*on_hello)(int proxy_port, void *context);

    /* A numbered event, once. */
    void (*on_event)(const struct frame *event, struct rights *rights, void *context);

    /* The shim has ended or broken the protocol. */
    void (*on_lost)(const char *why, void *context);

    /* Stores what the events so far have brought. Until that succeeds, the shim keeps them. */
    bool (*save)(void *context);
};

struct shim *shim_start(struct event_base *loop, const struct shim_plan *plan,
                        const struct shim_handlers *handlers, void *context, struct error *err);

/* Connects to the shim that an earlier gateway started, and asks for its report. Takes over
 * `pidfd`, and kills the process on failure. Send nothing until on_hello. */
struct shim *shim_adopt(struct event_base *loop, const struct shim_plan *plan, int pidfd,
                        const struct shim_handlers *handlers, void *context, struct error *err);

/* Kills the process. */
void shim_free(struct shim *shim);

/* For a shim that is killed without being adopted. */
void shim_remove_socket(int run_fd, const char *session_id);

/* Borrowed. */
int shim_pidfd(const struct shim *shim);

/* Numbers and queues a request, and takes over the descriptors in `rights`, which may be NULL. */
void shim_send(struct shim *shim, struct frame request, struct rights *rights);

/* Requests leave when the loop is next free. This sends them ahead of long work on the loop. */
void shim_flush(struct shim *shim);

/* How long it waits for the next gateway. It has been told by the time that this returns. */
void shim_set_linger(struct shim *shim, int64_t linger_ms);

/* Stops or restarts the clock of its deadlines. */
void shim_set_paused(struct shim *shim, bool paused);

/* Consumes `json`, which may be NULL. */
void shim_send_json(struct shim *shim, enum control_request type, uint32_t target, json_t *json);

/* Whether it is keeping up. Hold back clients' messages when it is not. */
bool shim_has_room(const struct shim *shim);

/* The same, for requests that bear descriptors. */
bool shim_takes_descriptors(const struct shim *shim);

/* The number of the latest event, which is the present one during on_event. */
uint64_t shim_last_event(const struct shim *shim);

/* Acknowledges now what would have been acknowledged soon. */
void shim_acknowledge(struct shim *shim);

/* Whether it has greeted us, and has been sent all that was queued. */
bool shim_is_current(const struct shim *shim);
