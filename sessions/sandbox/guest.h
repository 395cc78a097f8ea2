#pragma once

#include "sessions/sandbox/backend.h"

/* The kinds of sandbox whose jail holds a guest: see protocol/ipc/guest_plan.h. */
extern const struct sandbox_backend guest_backend;
