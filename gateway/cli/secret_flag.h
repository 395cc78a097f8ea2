#pragma once

#include "gateway/server/config.h"

/* --secret NAME=HOST[,HOST]... The value is that of this process's variable NAME, so that no
 * command line has it. */

/* clang-format off */
#define SECRET_FLAG(words) \
    {"secret", 0, "NAME=HOST", "Let code send $NAME to that host, and not see it; may be repeated", \
     .values = (words)}
/* clang-format on */

/* A new "secrets", as in a request, or NULL. */
json_t *secret_flag_read(const struct string_list *words, struct error *err);

/* Whoever runs a command without a server is the operator too, so every profile gets them. */
bool secret_flag_apply(struct config *config, const struct string_list *words, struct error *err);
