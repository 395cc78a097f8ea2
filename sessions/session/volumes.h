#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

struct manager;
struct session_request;

/* A *volume* is a named workspace that a session has mounted beside its own. Its record lists them:
 * see named_add_volumes. */

enum {
    VOLUMES_MAX = 16
};

/* Fails unless each of the request's is its owner's, is free, and has a place in the jail. */
bool volumes_check(const struct manager *manager, const struct session_request *request,
                   struct error *err);
