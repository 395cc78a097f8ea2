#pragma once

#include "gateway/fronts/mcp/exchange.h"
#include "sessions/session/public.h"

/* The session that a tool acts on: the one in its "session" argument, or the client's default.
 *
 * A default session is one client's own, unless clients give the same name. A client that has
 * neither a name nor a scope cannot be told from any other, and has none. */

bool choice_has_default(const struct mcp_client *client);

/* Whether its model is told to start a session and pass its id. The stateless revision asks for
 * that on stdio too, where one process may carry several conversations. */
bool choice_is_by_id(const struct mcp_client *client);

#define CHOICE_MISSING "\"session\" is missing: pass the id of your session, or call new_session"

/* Running or stopped. A default one that does not exist yet is an ERROR_NOT_FOUND. */
bool choice_find_existing(const struct mcp_call *call, struct found *found, struct error *err);

/* The same, but that one is made. A client with no default gets a new one, and a note of its id. */
bool choice_find(const struct mcp_call *call, struct found *found, struct error *err);

/* One that has stopped is run again. If it saved no variables, a note in the answer says so. */
struct session *choice_find_running(const struct mcp_call *call, struct error *err);

/* Starts a session that is nobody's default, with the profile, kernel and packages of the "session"
 * argument if there is one, and otherwise the client's. */
struct session *choice_start_another(const struct mcp_call *call, bool is_provisional,
                                     struct error *err);

/* After an ERROR_UNAVAILABLE from one of those: the build that the call must wait for, or NULL. */
struct pending *choice_await_environment(const struct mcp_call *call);

/* The client has said that it is leaving. */
void choice_leave(const struct mcp *mcp, const struct mcp_client *client);

/* The idempotency key of the client's default session, or NULL. The caller frees it. */
char *choice_default_key(const struct mcp_client *client);
