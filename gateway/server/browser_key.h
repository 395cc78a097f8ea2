#pragma once

#include "gateway/http/request.h"
#include "gateway/server/keyring.h"
#include "gateway/server/sign_outs.h"

/* What a browser holds in place of a token. It has two halves, and neither is of use alone.
 *
 * The cookie is a random number that scripts cannot read. A browser also sends it with requests
 * that same-site pages make, and to every other port of the host, so it proves nothing.
 *
 * The key is "NAME:EXPIRY:MAC". The page keeps it where no other origin can read it, and adds it to
 * each request. The MAC covers the cookie and is keyed by the token, so only its early end is
 * stored: the pair outlasts a restart, holds on every node of a cluster, and ends with the token.
 */

#define BROWSER_KEY_HEADER "Cellblock-Console-Key"

/* For WebSockets and downloads, which set no header. */
#define BROWSER_KEY_PARAMETER "console_key"

/* Adds a new cookie to the coming answer, and returns its key, which the caller frees. `base_url`
 * is as router_base gives it. */
char *browser_key_issue(const struct keyring *ring, const struct owner *owner,
                        struct http_request *request, const char *base_url);

/* Ends the sign-in that the request presents, if any, and has the coming answer remove the cookie.
 */
bool browser_key_withdraw(const struct keyring *ring, struct sign_outs *sign_outs,
                          struct http_request *request, const char *base_url, struct error *err);

bool browser_key_is_presented(const struct http_request *request);

/* Borrowed. NULL unless both halves are there, belong together and are still in force. */
struct owner *browser_key_find_owner(const struct keyring *ring, const struct sign_outs *sign_outs,
                                     const struct http_request *request);
