#pragma once

#include "sessions/executions/execution.h"
#include "sessions/kernel/public.h"

/* Interrupts one kernel's cancelled execution, at a moment when the kernel can take it. */
struct canceller;

struct canceller *canceller_new(struct event_base *loop, struct kernel *kernel);
void canceller_free(struct canceller *canceller);

/* Takes an execution that has started. */
void canceller_aim(struct canceller *canceller, const struct execution *execution);

/* The execution has finished, and is about to be freed. */
void canceller_forget(struct canceller *canceller, const struct execution *execution);
