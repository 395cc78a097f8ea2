#pragma once

#include "protocol/jupyter/compose.h"

/* The messages that one client has yet to be sent, because it is slow or away.
 *
 * Once it is deep, consecutive pieces of a stream are joined, which costs far less than a header
 * each. Past its limit the oldest output gives way to a notice; replies and statuses stay. One
 * large message is not counted, so that anything a kernel may send can get through. */
struct backlog;

/* `author` must outlive the backlog. */
struct backlog *backlog_new(size_t max_bytes, const struct author *author);
void backlog_free(struct backlog *backlog);

/* Retains the message. Returns false when even what cannot be left out no longer fits. */
bool backlog_push(struct backlog *backlog, struct message *message);

/* The caller releases it. NULL when empty. */
struct message *backlog_pop(struct backlog *backlog);

/* Removes the status messages that announce `state`. */
void backlog_remove_status(struct backlog *backlog, const char *state);
