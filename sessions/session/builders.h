#pragma once

#include "sessions/environment/public.h"

/* What the environments need of sessions. The context is the manager. */
extern const struct environment_handlers builder_handlers;
