#pragma once

#include "sessions/session/move/packer.h"

/* The sender's side of one move: see moves.h. Call each step until it is no longer MOVE_WORKING. */
struct departure;

/* As a drain begins: finds what must go to one node. See groups.h. */
bool departures_begin(struct moves *moves, struct error *err);

/* It changes nothing yet. An ERROR_NOT_FOUND if the subject has gone. */
struct departure *departure_new(struct moves *moves, const char *subject, struct error *err);

/* Calls back with each that an earlier gateway had offered, and the node that it went to. */
bool departures_recover(struct moves *moves,
                        void (*found)(struct departure *departure, const char *node, void *context),
                        void *context, struct error *err);

/* After departure_end, or moves_stop, or before any step. */
void departure_free(struct departure *departure);

const char *departure_subject(const struct departure *departure);
const struct string_list *departure_sessions(const struct departure *departure); /* their ids */

/* It has no `node`, and no `bytes` until it is sealed. */
const struct move_offer *departure_offer(const struct departure *departure);

/* The same for a session, its snapshots and its group, which do best on one node. */
const char *departure_affinity(const struct departure *departure);

/* The only node that may take it, since a part of its group has gone there; or NULL. */
const char *departure_bound_node(const struct departure *departure);

/* The subject of one of its session's volumes that is still here, and must go first; or NULL. */
const char *departure_awaited_volume(const struct departure *departure);

bool departure_has_running(const struct departure *departure);

/* Whether a sleep now would cut a cell or a command short, or lose variables. Without `is_patient`,
 * only what must never be cut short counts. */
bool departure_is_busy(const struct departure *departure, bool is_patient);

/* Puts its sessions to sleep, waits for their files to be left alone, and seals them. */
enum move_progress departure_seal(struct departure *departure, struct error *err);

/* Starts the tarball from its beginning. The result is the departure's. */
struct packer *departure_pack(struct departure *departure, struct error *err);

/* From the first call on, only that node's word may end it, unless this fails. */
enum move_progress departure_commit(struct departure *departure, const char *node,
                                    struct error *err);

/* Deletes what `taker` now has, or with NULL unseals it. After a failure, call it again. */
enum move_progress departure_end(struct departure *departure, const char *taker, struct error *err);

/* Puts every running session to sleep, as best it can. */
void departures_force_sleep(struct moves *moves);
