#pragma once

#include "sessions/store/public.h"

/* Writes that the store had no room for: the results of executions, and that a session has stopped.
 * They wait in memory, and are tried again until there is room. */
struct pending_writes;
struct execution;
struct message;

struct pending_writes *pending_writes_new(struct event_base *loop, struct store *store);

/* Tries once more, and logs what is lost. */
void pending_writes_free(struct pending_writes *writes);

/* Takes over a finished execution. Past a limit on all their output, only its status is kept. */
void pending_writes_add_execution(struct pending_writes *writes, struct execution *execution);

/* Adds late output, which the shim numbered `event`, to the execution of that request. Returns
 * false if there is none here. */
bool pending_writes_add_output(struct pending_writes *writes, int64_t session_key,
                               uint64_t message_key, struct message *message, uint64_t event);

/* For a record that has a stop reason. */
void pending_writes_add_stop(struct pending_writes *writes, const struct record *record);

/* Writes what it can now, and returns whether that was everything. */
bool pending_writes_settle(struct pending_writes *writes, struct error *err);

bool pending_writes_are_settled(const struct pending_writes *writes);
