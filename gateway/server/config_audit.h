#pragma once

#include "gateway/server/config.h"

/* Reads the key "audit" into config->audit, and counts its files among the secrets. The state
 * directory must be known by then. A relative path lies under `base`. */
bool config_audit_read(struct config *config, const char *base, struct error *err);
