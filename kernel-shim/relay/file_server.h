#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* Starts a virtiofsd for GUEST_TREE, and returns a connection to it for the monitor, or -1.
 *
 * One that `is_live` lets the guest cache nothing, so both sides see each other's changes at once.
 * The other is read-only, and lets it cache all. No file grows past `file_bytes`, unless it is 0.
 */
int file_server_start(bool is_live, int64_t file_bytes, int log, struct error *err);
