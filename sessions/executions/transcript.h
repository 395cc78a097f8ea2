#pragma once

#include <sys/queue.h>

#include "protocol/message.h"
#include "sessions/store/store.h"

/* One execution's output on its way into the store. Messages gather here, with the pieces of a
 * stream joined, until they are written in one step. nbformat's rules for clear_output and for
 * display updates are applied then, so the stored rows are always what a notebook would show. */
struct transcript {
    int64_t session_key;
    int64_t execution_key;
    int64_t last_number;    /* of the rows written so far */
    int64_t recorded_bytes; /* what those rows hold */
    int64_t max_bytes;
    int64_t max_session_bytes;
    bool truncated;
    bool clears_at_next; /* a clear_output waits for the next output */
    size_t pending_bytes;
    TAILQ_HEAD(pieces, piece) pending;
};

/* Call once the members above `truncated` are set. */
void transcript_init(struct transcript *transcript);
void transcript_clear(struct transcript *transcript);

/* Takes note of a message if it is output, and returns whether it was. */
bool transcript_add(struct transcript *transcript, struct message *message);

bool transcript_has_pending(const struct transcript *transcript);

/* Writes what has gathered, within the caller's step. It is dropped whatever the result; call
 * transcript_note_loss if the step was not kept. */
bool transcript_write(struct transcript *transcript, struct store *store, struct error *err);
void transcript_note_loss(struct transcript *transcript);
