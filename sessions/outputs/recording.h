#pragma once

#include <sys/queue.h>

#include "protocol/jupyter/message.h"
#include "sessions/store/public.h"

/* One execution's output on its way into the store. Messages gather here, with the pieces of a
 * stream joined, until they are written in one step. nbformat's rules for clear_output and for
 * display updates are applied then, so the store always has what a notebook would show. */
struct recording {
    int64_t session_key;
    int64_t execution_key;
    int64_t last_number;    /* of the rows written so far */
    int64_t recorded_bytes; /* what those rows hold */
    int64_t max_bytes;
    int64_t max_session_bytes;
    bool truncated;
    bool clears_at_next[2]; /* a clear_output waits for the next output: the cell's, a widget's */

    /* A captor is an Output widget that takes the cell's output, or 0 for none. */
    unsigned capture_depth;
    uint64_t captor;
    uint64_t written_captor; /* of the rows after `captor_number` */
    int64_t captor_number;

    size_t pending_bytes;
    TAILQ_HEAD(pieces, piece) pending;
};

/* Call once the members above `truncated` are set. */
void recording_init(struct recording *recording);
void recording_clear(struct recording *recording);

/* Takes note of a message if it is output, and returns whether it was. */
bool recording_add(struct recording *recording, struct message *message);

bool recording_has_pending(const struct recording *recording);

/* Writes what has gathered, within the caller's step. If the step is kept, call recording_clear.
 * If not, put back a copy of the struct from before the call, and it can be written again. */
bool recording_write(struct recording *recording, struct store *store, struct error *err);

/* Drops what has gathered, and notes the loss. */
void recording_give_up(struct recording *recording);
