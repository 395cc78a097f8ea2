#pragma once

#include "gateway/server/router.h"

/* /v1/tokens. The front is a struct operations. */
extern const struct route token_routes[];
