#pragma once

#include "gateway/cluster/question.h"
#include "gateway/cluster/tarball_digest.h"
#include "sessions/session/public.h"

/* Streams a tarball to a node, no faster than it is taken. */
struct shipment;

/* The packer must outlive it. */
struct shipment *shipment_start(struct asker *asker, struct peer *peer, const char *move_id,
                                struct packer *packer);

/* Once it is MOVE_READY, the node has all of it, and `digest` is set. */
enum move_progress shipment_poll(struct shipment *shipment, struct tarball_digest *digest,
                                 struct error *err);

/* Accepts NULL. */
void shipment_free(struct shipment *shipment);
