#pragma once

#include "gateway/fronts/common/placements.h"

/* Where a cluster sends the requests of this front. */

extern const struct placement by_message;
extern const struct placement by_default_session;
