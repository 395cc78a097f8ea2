#pragma once

#include "sessions/executions/queue_state.h"

/* Ends executions that were sent: fetches the table, lists the files, restores the variables if
 * need be, and settles the status. */

/* Takes one in STATE_ANSWERED. It may be freed before this returns. */
void finishing_begin(struct kernel_queue *queue, struct execution *execution);

/* The kernel has died or gone, so nothing more will come for any of them. */
void finishing_write_off(struct kernel_queue *queue);

/* As runner_note_restart. */
bool finishing_note_restart(struct kernel_queue *queue, struct error *err);
