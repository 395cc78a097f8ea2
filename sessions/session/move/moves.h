#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

struct manager;
struct retention_limits;

/* One node's side of moving sessions, asleep, to and from others. The caller carries the words and
 * the bytes between them.
 *
 *   departure.h                          arrival.h
 *   seals the sessions, and packs them   unpacks and syncs them, out of sight
 *   stores that it has offered them
 *                                        in one write, publishes them and stores that it has
 *   deletes them
 *
 * Until the offer, either side may give up or be killed. After it, the sender's copy stays sealed
 * until the receiver has said whether it took them, which it says alike however often it is asked.
 *
 * A *subject* names what moves as one: the id of a session or a snapshot, or OWNER/NAME for a named
 * workspace with all of its sessions. */
struct moves;

/* Of work that is done a little at each call. */
enum move_progress {
    MOVE_WORKING,
    MOVE_READY,
    MOVE_FAILED,
};

/* What the receiver is told beforehand. */
struct move_offer {
    const char *id;
    const char *node; /* the sender */
    const char *owner;
    const char *workspace; /* these two are names, or NULL */
    const char *snapshot;
    struct string_list profiles;
    int64_t sessions;
    int64_t bytes;
};

/* Finishes or removes what an earlier gateway left. `shared_key` is known to all nodes, and to
 * nobody else: secrets travel under it. */
struct moves *moves_open(struct manager *manager, const struct retention_limits *retention,
                         struct bytes shared_key, struct error *err);

/* Waits for the threads. Every departure and arrival must then be freed, and nothing else done. */
void moves_stop(struct moves *moves);
void moves_free(struct moves *moves);

/* Of a session or a snapshot. The caller frees it. NULL if this node does not have that id. */
char *moves_subject_of(const struct manager *manager, const char *id);

/* All that this node has, with the running sessions first. */
bool moves_list_subjects(const struct manager *manager, struct string_list *subjects,
                         struct error *err);
