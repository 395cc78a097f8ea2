#pragma once

#include "sessions/executions/queue_state.h"

/* Ends executions that have not been sent. */

void aborting_one(struct kernel_queue *queue, struct execution *execution);

/* All that wait, or else all of a batch that wait or are held. None of them will run, but a long
 * queue takes many turns of the loop to finish. */
void aborting_withdraw(struct kernel_queue *queue, uint64_t batch);

/* Every one, at once. None is in STATE_SEEDING. */
void aborting_all(struct kernel_queue *queue);

/* For the queue's `abort_timer`. */
void aborting_continue(void *queue);
