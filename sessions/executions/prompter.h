#pragma once

#include "sessions/executions/execution.h"
#include "sessions/kernel/public.h"

/* Answers one kernel's prompts from an execution's inputs, and ends the wait once there are none.
 */
struct prompter;

struct prompter *prompter_new(struct event_base *loop, struct kernel *kernel, uint64_t client);
void prompter_free(struct prompter *prompter);

/* Takes the kernel's kernel_info_reply. */
void prompter_meet_kernel(struct prompter *prompter, const struct message *info);

/* Takes an input_request that `execution` caused. */
void prompter_answer(struct prompter *prompter, struct execution *execution,
                     const struct message *prompt);

/* The execution has finished, so nothing waits for an answer. */
void prompter_reset(struct prompter *prompter);
