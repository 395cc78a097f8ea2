#pragma once

#include "protocol/jupyter/message.h"
#include "sessions/kernel/public.h"

/* Tells whoever met a limit how to raise it, in the terms of the front that they use. */

enum front {
    FRONT_V1,
    FRONT_MCP,
    FRONT_E2B,
    FRONT_JUPYTER,
    FRONT_STAND_IN, /* `cellblock kernel` */
};

/* `cause` holds a death's text. Returns one sentence, or NULL if no limit is to blame. The caller
 * frees it. Only FRONT_V1, FRONT_E2B and FRONT_JUPYTER use `session_id`. */
char *limit_advice(enum front front, struct bytes cause, const char *session_id);

/* What became of the work of a kernel that died. */
#define LIMIT_ADVICE_LOSSES "The kernel's variables are gone; the files are kept."

/* For the fronts that speak Jupyter's protocol: a new notice to follow `message`, if that tells of
 * the kernel's death by a limit. Otherwise NULL. */
struct message *limit_advice_after(enum front front, const struct kernel *kernel,
                                   const struct message *message);
