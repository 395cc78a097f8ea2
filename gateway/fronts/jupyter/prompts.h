#pragma once

#include "sessions/kernel/public.h"

/* The input_request that a kernel's Jupyter client has yet to answer, so that a page which was
 * reloaded can ask again. It is kept in the session's record, and so outlasts the gateway. */

void prompts_keep(const struct kernel *kernel, const struct message *prompt);
void prompts_forget(const struct kernel *kernel);

/* Raw JSON, which lasts until the next of those calls. `header` is absent if there is none. */
struct prompt {
    struct bytes header;
    struct bytes parent;
    struct bytes content;
};

struct prompt prompts_find(const struct kernel *kernel);
