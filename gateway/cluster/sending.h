#pragma once

#include "gateway/cluster/forward.h"

/* Takes one departure to the first node that will have it. intake.h is the other end. */
struct sending;

enum sending_outcome {
    SENDING_UNDER_WAY,
    SENDING_MOVED,
    SENDING_POSTPONED, /* a session became busy */
    SENDING_FAILED,
};

/* Each takes over the departure. The second is for one that had been offered to `node`. */
struct sending *sending_new(struct cluster *cluster, struct departure *departure);
struct sending *sending_recover(struct cluster *cluster, struct departure *departure,
                                const char *node);

/* After its result, or moves_stop. */
void sending_free(struct sending *sending);

/* Call it every few milliseconds. `is_patient` is as for departure_is_busy. */
enum sending_outcome sending_step(struct sending *sending, bool is_patient, struct error *err);

const char *sending_subject(const struct sending *sending);

/* The node that has taken it, or NULL. */
const char *sending_taker(const struct sending *sending);

/* The node that may have taken it and has yet to say, or NULL. */
const char *sending_awaited(const struct sending *sending);
