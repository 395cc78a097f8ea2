#pragma once

#include "sessions/session/fork/steps.h"

/* Takes a kernel's variables to a fork through saved state, where its process cannot be copied. It
 * adds what it leaves behind to the operation's `not_carried`. Starts as {.file = -1}. */
struct carriage {
    struct operation *operation;
    operation_step *next;
    struct transfer *transfer;
    int file; /* it has no name, so a crash leaves nothing */
    int64_t bytes;
};

/* Two steps: the first saves the operation's kernel, and the second loads one that is ready. */
void carriage_save(struct carriage *carriage, struct operation *operation, operation_step *next);
void carriage_load(struct carriage *carriage, struct kernel *kernel, operation_step *next);

void carriage_clear(struct carriage *carriage);
