#pragma once

#include "sessions/store/state_dir.h"
#include "sessions/store/store.h"

/* The rows of some sessions, as an SQLite file that another node takes into its own store. */

/* Writes those whose column `move` is `move_id` to a new file. Outputs that their cells show of
 * other sessions come along, as outputs/sharing.h would have handed them over. It blocks, and uses
 * a connection of its own. */
bool tarball_rows_write(const struct state_dir *state, const char *move_id, const char *path,
                        struct error *err);

struct tarball_rows;

/* The sessions enter the store under new keys, with `move_id` as their `move`, and as incomplete
 * snapshots: nothing finds them, and the next gateway deletes them. */
struct tarball_rows *tarball_rows_open(struct store *store, const char *path, const char *move_id,
                                       struct error *err);
void tarball_rows_free(struct tarball_rows *rows);

/* Takes in few enough not to hold up the loop. */
bool tarball_rows_take_some(struct tarball_rows *rows, bool *is_done, struct error *err);

/* Makes them what they were on the other node. The caller has begun a step of the store. */
bool tarball_rows_publish(struct tarball_rows *rows, struct error *err);
