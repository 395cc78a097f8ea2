#pragma once

#include "gateway/server/admin_routes.h"
#include "protocol/base/buffer.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Appends every metric in Prometheus's text format. No label holds a user's text, so none needs
 * escaping, and their number is fixed. */
void metrics_write(const struct operations *operations, struct buffer *out);
