#pragma once

#include "gateway/http/head.h"

/* Reading the headers that pass between a client and a server in a jail, either way. */

/* `names` ends with NULL. One that ends with '-' stands for all that start so. Case is ignored. */
bool preview_header_is_among(const char *name, const char *const names[]);

/* Whether it concerns one connection alone, or frames the body, or is cellblock's own. */
bool preview_header_stops_here(const struct http_head *head, const char *name);

/* Takes the next NAME=VALUE of a Cookie or Set-Cookie from `*rest`, trimmed. False at the end. */
bool preview_cookie_next(struct bytes *rest, struct bytes *pair);
struct bytes preview_cookie_name(struct bytes pair);
struct bytes preview_cookie_value(struct bytes pair);

/* Whether its name is of the kind that links and the console use. */
bool preview_cookie_is_ours(struct bytes pair);
