#pragma once

#include "gateway/server/router.h"
#include "sessions/session/public.h"

/* A sandbox has one user. A call that asks to be root is given the look of it: an unsealed jail,
 * and commands that run under its `sudo`. Each function takes a sandbox's call. */

/* Fails for any user but those two. */
bool user_check(const struct http_request *request, struct error *err);

bool user_is_root(const struct call *call);
const char *user_home(const struct call *call);

/* Where the call's relative paths and its commands start. */
const char *user_workdir(const struct call *call);

/* Whether a shell's text, or a cell's, runs `sudo`. */
bool user_calls_sudo(const char *text);

/* For a call that may do without: whether the jail could be unsealed, and has yet to be. */
bool user_may_unseal(const struct session *session);

typedef bool call_handler(const struct call *call, struct error *err);

/* For a call whose jail does not meet `need`: runs `again` once it does. It returns as a route's
 * handler does. */
bool user_await_jail(const struct call *call, enum jail_need need, call_handler *again,
                     struct error *err);
