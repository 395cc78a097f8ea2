#pragma once

#include "gateway/server/router.h"

/* Serves the console's files, and signs browsers in. The page itself uses only the public API. */
struct console;

/* `access` and `router` must outlive it. */
struct console *console_front_new(const struct access_options *access, struct router *router);
void console_front_free(struct console *console);

/* Prints the console's address, under the gateway's `url`. If standard output is the operator's
 * alone, the link signs one browser in as the admin. */
void console_print_link(struct console *console, const char *url);
