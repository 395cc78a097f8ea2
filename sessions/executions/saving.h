#pragma once

#include "sessions/executions/queue_state.h"

/* Stores the executions of a kernel queue, and then tells those who watch them. */

/* Tells no one. Logs the first failure in a row. */
bool saving_write(struct kernel_queue *queue, struct execution *execution, struct error *err);

/* For one that has changed: stores it shortly, or now if much output waits. */
void saving_schedule(struct kernel_queue *queue, struct execution *execution);

/* Stores what is due, and returns whether that was all that had been sent. */
bool saving_flush(struct kernel_queue *queue);

/* Stores one that has finished, and announces it. */
void saving_conclude(struct kernel_queue *queue, struct execution *execution);

/* Tells everyone of one that has finished, and frees it. `failure` is NULL if it was stored. */
void saving_announce(struct kernel_queue *queue, struct execution *execution,
                     const struct error *failure);
