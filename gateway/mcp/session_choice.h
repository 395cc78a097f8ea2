#pragma once

#include "gateway/api/found.h"
#include "gateway/mcp/exchange.h"

/* The session that a tool acts on: the one in its "session" argument, or the client's default. */

/* Running or stopped. A default one that does not exist yet is an ERROR_NOT_FOUND. */
bool choice_find_existing(const struct mcp_call *call, struct found *found, struct error *err);

/* The same, but that one is made. */
bool choice_find(const struct mcp_call *call, struct found *found, struct error *err);

/* One that has stopped is run again, with a note in the answer that its variables are gone. */
struct session *choice_find_running(const struct mcp_call *call, struct error *err);

/* The idempotency key of the client's default session. The caller frees it. */
char *choice_default_key(const struct mcp_client *client);
