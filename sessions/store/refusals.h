#pragma once

#include <jansson.h>

#include "sessions/store/store.h"

/* The connections that a session's proxy has refused, one row for each host and port. A session
 * keeps those that were refused last. */

enum {
    REFUSALS_KEPT = 100
};

bool refusals_add(struct store *store, int64_t session_key, const char *host, int port,
                  const char *reason, struct error *err);

/* A new array of {host, port, reason, count, last_at}, the latest first. */
json_t *refusals_list(struct store *store, int64_t session_key, struct error *err);
