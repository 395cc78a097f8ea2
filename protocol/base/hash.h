#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"

/* Stands in for a name. It is the same in every process and version, and is no secret. */
uint64_t hash_bytes(struct bytes bytes);
