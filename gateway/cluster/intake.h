#pragma once

#include "gateway/cluster/question.h"
#include "sessions/session/public.h"

/* The receiving end of moves. The sender leads, with questions whose "about" is MOVE_ABOUT, whose
 * "move" is the move's id, and whose "step" is one of these:
 *
 *   probe, offer   with "node", "owner", "workspace", "snapshot", "profiles", "sessions" and
 * "bytes". A probe only asks. After an offer, the tarball is posted to INTAKE_PATH. check with the
 * tarball's "digest", again and again until it is ready take           the same, until it is taken
 * or refused
 *
 * A move that is refused, or unknown, will never be taken. */
struct intake;
struct cluster;
struct call;

#define MOVE_ABOUT "move"
#define INTAKE_PATH "/cluster/tarball"

struct intake *intake_new(struct cluster *cluster);

/* After moves_stop, and after the server has been freed. Accepts NULL. */
void intake_free(struct intake *intake);

/* Fills in the report's answer to a genuine question, if that is about a move. */
void intake_answer(struct intake *intake, const struct http_request *question,
                   struct report *report);

/* The handler of INTAKE_PATH, with the cluster as its front. */
bool intake_receive(const struct call *call, struct error *err);
