#pragma once

#include "sessions/session/fork/operation.h"

/* Stops every process of a session, and its deadlines; or lets them go on. Repeating either is
 * harmless. A paused session keeps its memory, and still stops after idle_s. */
struct operation *pause_session(struct session *session, bool paused,
                                const struct operation_caller *caller, struct error *err);
