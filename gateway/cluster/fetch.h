#pragma once

#include "gateway/cluster/peer.h"

/* A request to a peer whose answer is wanted whole, and soon. */
struct fetch;

struct fetch_result {
    const char *failure; /* NULL if there is an answer, whatever its status */
    bool timed_out;
    const struct reply *reply;
    struct bytes body;
};

struct fetch_plan {
    struct peering *peering;
    struct peer *peer;
    const char *method;
    struct bytes request;
    size_t max_bytes;

    /* Runs once, from the loop. The fetch is gone when it returns, and must not be cancelled. */
    void (*done)(void *context, const struct fetch_result *result);
    void *context;
};

struct fetch *fetch_start(const struct fetch_plan *plan);

/* Accepts NULL. */
void fetch_cancel(struct fetch *fetch);
