#pragma once

#include "gateway/fronts/mcp/exchange.h"

/* A larger original is not shown. */
#define PICTURE_MAX_BYTES (64 * MIB)

/* Best first. It ends with NULL. */
extern const char *const picture_types[];

/* Has each picture of the exchange's answer fit clients' limits, or leaves it out, with a note on
 * what was done. That becomes the exchange's work. `done` may run before this returns. */
void pictures_fit(struct exchange *exchange, void (*done)(struct exchange *exchange));
