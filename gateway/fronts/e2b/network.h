#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* Turns E2B's "allow_internet_access" in `body` and the rules in `network`, which may be NULL, into
 * a new {"allow": [...]}; or into NULL, for the profile's own. The session checks either against
 * its profile. */
bool e2b_read_network(const json_t *body, json_t *network, json_t **wish, struct error *err);
