#pragma once

#include "kernel-shim/tunnel/substreams.h"

/* In a jail, what a program has printed is in the shim's pipe before anything that follows from it
 * can be known, and the shim relies on that. A guest keeps the same order by holding frames back:
 *
 *   - the end of a process, until what it printed has been written on the host;
 *   - all sockets' data and packets, until what kernels had printed by then has. The shim stops
 *     reading a kernel's pipes only when it stops reading its sockets too.
 *
 * Starts as {0}. */
struct order {
    struct buffer output; /* frames that wait for nothing */
    struct buffer rest;   /* and those that wait for kernels' output */
    bool is_rest_marked;
    struct ending *endings;
};

void order_clear(struct order *order);

/* Notes whose the substreams are that a packet names, in either direction. */
void order_note_owner(struct substreams *substreams, struct bytes packet, const uint32_t *ids,
                      size_t count);

/* Where to write the frame of one of init's events. */
struct buffer *order_place_event(struct order *order, struct substreams *substreams,
                                 struct bytes event);

/* Moves what need wait no longer to the end of `output`. */
void order_release(struct order *order, struct substreams *substreams);
