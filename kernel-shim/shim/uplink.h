#pragma once

#include "protocol/ipc/control.h"

/* The shim's end of the control protocol: it numbers events and keeps them until the gateway has
 * acknowledged them, across lost connections. */
struct uplink;

struct uplink_handlers {
    /* A numbered request, the first time that it comes. */
    void (*on_request)(const struct frame *frame, struct rights *rights, void *context);

    /* Whether to leave kernels' messages unread for now: the journal is full, but the gateway is
     * emptying it. If the gateway stalls, this is lifted and uplink_has_room says what to drop. */
    void (*on_pressure)(bool wait, void *context);

    /* No gateway has come back within `linger_ms`. */
    void (*on_abandoned)(void *context);

    /* uplink_takes_output has turned true. */
    void (*on_output_room)(void *context);
};

/* Each hello carries `proxy_port`. */
struct uplink *uplink_new(struct event_base *loop, int listener, int proxy_port,
                          size_t max_body_bytes, int64_t linger_ms,
                          const struct uplink_handlers *handlers, void *context);

void uplink_set_linger(struct uplink *uplink, int64_t linger_ms);

/* What on_pressure was last told. */
bool uplink_is_pressed(const struct uplink *uplink);

/* Whether a kernel's message may be emitted. Those that are not expendable have a reserve. */
bool uplink_has_room(const struct uplink *uplink, bool expendable);

/* Whether to read more of what commands write. That has a small share of the journal, so that it
 * never crowds out kernels' messages, and is never dropped. */
bool uplink_takes_output(const struct uplink *uplink);

/* Numbers the event and retains its body. */
void uplink_emit(struct uplink *uplink, struct frame event);

/* Consumes `json`, which may be NULL. */
void uplink_emit_json(struct uplink *uplink, enum control_event type, uint32_t target,
                      json_t *json);
