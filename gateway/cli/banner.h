#pragma once

#include "gateway/fronts/console/front.h"
#include "gateway/server/config.h"
#include "gateway/server/token.h"

/* Prints where the gateway listens, and the command that points JupyterLab at it. The token itself
 * is never printed, because standard output often ends up in a log. */
void banner_print(const struct config *config, const char *address, const char *base_url,
                  const struct token *token, struct console *console);
