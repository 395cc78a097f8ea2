#pragma once

#include "sessions/executions/execution.h"

/* Works out an execution's result from what its kernel says. */

/* Takes note of a message that it caused. */
void execution_follow(struct execution *execution, struct message *message);

/* Takes, after that, a message that a shim has replayed. */
void execution_follow_replayed(struct execution *execution, struct message *message);

/* Keeps a Jupyter client's input_reply for a replay, unless the cell has asked for a password. */
void execution_note_answer(struct execution *execution, const struct message *reply);

void execution_set_error(struct execution *execution, const char *ename, const char *format, ...)
    PRINTF_LIKE(3);

/* Settles the status of one that was answered. */
void execution_judge(struct execution *execution, bool was_interrupted);
