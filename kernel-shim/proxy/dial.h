#pragma once

#include "kernel-shim/proxy/context.h"

/* Reaches a target that the rules allow: resolves its name once, then tries in turn those of its
 * addresses that the policy admits. */
struct proxy_dial;

enum proxy_dial_outcome {
    PROXY_DIAL_CONNECTED,
    PROXY_DIAL_REFUSED, /* the policy admits none of the addresses */
    PROXY_DIAL_FAILED,
    PROXY_DIAL_TIMED_OUT,
};

struct proxy_dial_result {
    enum proxy_dial_outcome outcome;
    int fd; /* when connected: non-blocking, and the callback's to close */
    bool has_address;
    struct egress_address address;
    struct error error; /* the cause, unless connected or refused */
};

/* `done` runs once, from the loop, and may free the dial. */
struct proxy_dial *proxy_dial_start(const struct proxy_context *context,
                                    const struct egress_target *target,
                                    void (*done)(void *owner, const struct proxy_dial_result *),
                                    void *owner);

/* For a target that the operator named: every address will do. Call it before the loop runs. */
void proxy_dial_admit_all(struct proxy_dial *dial);

void proxy_dial_free(struct proxy_dial *dial);
