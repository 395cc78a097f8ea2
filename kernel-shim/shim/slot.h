#pragma once

#include "kernel-shim/shim/deadline.h"
#include "kernel-shim/shim/spawner.h"
#include "kernel-shim/shim/uplink.h"

/* One of the session's kernels, across restarts. It acts on the gateway's requests for that
 * kernel's number and emits its events. */
struct slot;

/* What all of a shim's slots share. */
struct slot_services {
    struct event_base *loop;
    struct deadlines *clock;
    struct uplink *uplink;
    struct spawner *spawner;
    size_t message_bytes;
    size_t output_bytes;
    unsigned launches; /* so far */
    bool paused;
    void (*on_finished)(struct slot *slot, void *context); /* should free it */
    void *context;
};

struct slot *slot_new(struct slot_services *services, uint32_t number);
void slot_free(struct slot *slot);

uint32_t slot_number(const struct slot *slot);

/* Whether its kernel listens there, or is about to. */
bool slot_has_port(const struct slot *slot, uint16_t port);

void slot_start(struct slot *slot, const json_t *launch, struct rights *seed_socket);
void slot_stop(struct slot *slot, bool restart, bool kill);
void slot_interrupt(struct slot *slot);
void slot_send(struct slot *slot, const struct frame *request);

/* Emits its part of the answer to REQUEST_REPORT. */
void slot_report(struct slot *slot);

/* Follows a change of `services->paused`. */
void slot_review_pause(struct slot *slot);
