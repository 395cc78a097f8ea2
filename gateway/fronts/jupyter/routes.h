#pragma once

#include "gateway/server/router.h"

/* The Jupyter API. Each table's front is a struct registry. */

extern const struct route spec_routes[];
extern const struct route kernel_routes[];
extern const struct route binding_routes[];
extern const struct route terminal_routes[];
extern const struct route event_routes[];
extern const struct route identity_routes[];
