#pragma once

#include "gateway/server/router.h"
#include "gateway/server/token_spreader.h"

/* /v1/sign-in, which trades a token or the printed code for what server/browser_key.h describes. */
struct sign_in;

struct sign_in *sign_in_new(const struct access_options *access,
                            const struct token_spreader *spreader, struct router *router);
void sign_in_free(struct sign_in *sign_in);

/* A code to print, which stands for the admin's token once, within an hour. NULL if none is needed,
 * or if others might read standard output. Borrowed. */
const char *sign_in_offer_code(struct sign_in *sign_in);
