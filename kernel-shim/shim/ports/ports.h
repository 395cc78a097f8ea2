#pragma once

#include "kernel-shim/shim/ports/listeners.h"
#include "protocol/ipc/control.h"

/* The gateway's way to the servers that listen in the jail. Set all but the last member. */
struct ports {
    struct event_base *loop;
    struct listeners listeners;
    bool (*is_kernels)(uint16_t port, void *context);
    void *context;
    size_t call_count;
};

/* REQUEST_CALL_PORT or REQUEST_LIST_PORTS. */
void ports_take_request(struct ports *ports, const struct frame *request, struct rights *rights);
