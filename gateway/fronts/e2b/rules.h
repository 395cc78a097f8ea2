#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* Returns the "rules" of a sandbox's "network", which may be NULL, as a session's new "secrets":
 * one for each header that they set. NULL on failure. */
json_t *e2b_read_rules(const json_t *network, struct error *err);
