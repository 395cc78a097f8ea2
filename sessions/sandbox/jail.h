#pragma once

#include "sessions/sandbox/backend.h"

/* The sandbox that cellblock-jail makes of Linux namespaces, seccomp and cgroups. */
extern const struct sandbox_backend jail_backend;
