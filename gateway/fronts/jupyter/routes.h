#pragma once

#include "gateway/server/router.h"

/* The Jupyter API. Each table's front is a struct registry. */

extern const struct route spec_routes[];
extern const struct route kernel_routes[];
extern const struct route binding_routes[];
