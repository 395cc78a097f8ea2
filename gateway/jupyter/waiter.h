#pragma once

#include "gateway/jupyter/registry.h"

/* Requests that are answered when a kernel has changed. */

struct wait {
    struct http_request *request;
    struct served *served;
    struct uuid binding_id; /* only passed on */

    /* The kernel is new, so nobody would know of it if the client left: it is then deleted. */
    bool is_new;

    /* Must answer the request. */
    void (*on_ready)(const struct wait *wait);
};

/* Calls on_ready once the kernel is ready, or has taken so long that the client would give up.
 * A kernel that fails to start is answered with its cause. */
void waiter_await_ready(const struct wait *wait);

/* Answers 204 once the kernel has gone. */
void waiter_await_gone(struct http_request *request, struct served *served);
