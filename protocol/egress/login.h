#pragma once

#include "protocol/base/error.h"

/* Returns `url` without the USER:PASSWORD@ that it may have, or NULL. `*basic` gets those as the
 * value of an Authorization header, or NULL if there are none. The caller frees both. No error
 * quotes the URL. */
char *egress_login_split(const char *url, char **basic, struct error *err);
