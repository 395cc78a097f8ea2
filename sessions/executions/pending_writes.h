#pragma once

#include "sessions/store/record.h"

/* Writes that the store had no room for: the results of executions, and that a session has stopped.
 * They wait in memory, and are tried again until there is room. */
struct arrears;
struct execution;
struct message;

struct arrears *arrears_new(struct event_base *loop, struct store *store);

/* Tries once more, and logs what is lost. */
void arrears_free(struct arrears *arrears);

/* Takes over a finished execution. Past a limit on all their output, only its status is kept. */
void arrears_add_execution(struct arrears *arrears, struct execution *execution);

/* Adds late output, which the shim numbered `event`, to the execution of that request. Returns
 * false if there is none here. */
bool arrears_add_output(struct arrears *arrears, int64_t session_key, uint64_t message_key,
                        struct message *message, uint64_t event);

/* For a record that has a stop reason. */
void arrears_add_stop(struct arrears *arrears, const struct record *record);

/* Writes what it can now, and returns whether that was everything. */
bool arrears_settle(struct arrears *arrears, struct error *err);

bool arrears_are_settled(const struct arrears *arrears);
