#pragma once

#include "sessions/executions/queue_state.h"

/* Sends one kernel its executions, and follows what it says of them. The runner decides what is
 * sent when. */

struct kernel_queue *kernel_queue_new(struct queue_common *common, struct kernel *kernel);

/* Sends the first that waits. The queue has no `current`. */
void kernel_queue_send_next(struct kernel_queue *queue);

/* Follows an execution that someone else has sent. */
void kernel_queue_follow(struct kernel_queue *queue, struct execution *execution);

/* Interrupts one that was sent, as soon as it runs. */
void kernel_queue_cancel(struct kernel_queue *queue, struct execution *execution);

/* For an execution that the kernel has, from this gateway or the last. */
void kernel_queue_expect_calls(struct kernel_queue *queue, struct execution *execution);
