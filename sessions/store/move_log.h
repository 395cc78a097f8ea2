#pragma once

#include "sessions/store/record.h"

/* What the store knows of moves between nodes: see session/move/moves.h.
 *
 * A session is *sealed* while its column `move` names one, and then nothing may change it. A row of
 * the table `moves` says that the move has passed a point of no return. The numbers are stored. */
enum move_state {
    MOVE_UNKNOWN = 0,
    MOVE_OFFERED = 1, /* only `node` can say whether it has taken the sessions */
    MOVE_GIVEN = 2,
    MOVE_TAKEN = 3, /* by this node */
};

struct move_entry {
    const char *id;
    enum move_state state;
    const char *node; /* the other one */
    const char *owner;
    const char *workspace; /* or NULL */
};

bool move_log_write(struct store *store, const struct move_entry *entry, struct error *err);
bool move_log_read(struct store *store, const char *id, enum move_state *state, struct error *err);

/* Whether this node has ever given or taken a session. */
bool move_log_has_any(struct store *store);

/* Unseals its sessions, and forgets it. */
bool move_log_call_off(struct store *store, const char *id, struct error *err);

/* For a gateway that starts: unseals the sessions that had not been offered. */
void move_log_recover(struct store *store);

/* An ERROR_UNAVAILABLE if the session is sealed. */
bool move_log_check(struct store *store, const struct record *record, struct error *err);

/* Puts all that has been written to the store on the disk. It blocks, and suits any thread. */
bool move_log_sync(const struct state_dir *state, struct error *err);
