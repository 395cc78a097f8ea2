#pragma once

#include "sessions/session/move/packer.h"

/* The receiver's side of one move: see moves.h. */
struct arrival;

/* Whether this node could keep and wake what is offered. The caller checks the owner. */
bool arrival_check(const struct moves *moves, const struct move_offer *offer, struct error *err);

struct arrival *arrival_new(struct moves *moves, const struct move_offer *offer, struct error *err);

/* After arrival_end, or moves_stop. */
void arrival_free(struct arrival *arrival);

/* Write the tarball here, and then shut it down. */
int arrival_stream(const struct arrival *arrival);

/* Whether the tarball has been unpacked. */
enum move_progress arrival_unpack(struct arrival *arrival, struct error *err);

/* For one that has been, and is known to be genuine: puts all of it in place and on the disk. */
enum move_progress arrival_prepare(struct arrival *arrival, struct error *err);

/* Makes the sessions this node's, or changes nothing. */
bool arrival_take(struct arrival *arrival, struct error *err);

/* Puts that on the disk, or if they were not taken, removes them. After a failure, call it again.
 */
enum move_progress arrival_end(struct arrival *arrival, struct error *err);
