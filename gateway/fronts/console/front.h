#pragma once

#include "gateway/server/router.h"
#include "gateway/server/token_spreader.h"

/* Serves the console's files, and signs browsers in. The page itself uses only the public API. */
struct console;

/* Everything given must outlive it. */
struct console *console_front_new(const struct access_options *access,
                                  const struct token_spreader *spreader, struct router *router);
void console_front_free(struct console *console);

/* Prints the console's address, under the gateway's `url`. If standard output is the operator's
 * alone, the link signs one browser in as the admin. */
void console_print_link(struct console *console, const char *url);
