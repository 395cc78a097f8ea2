#pragma once

#include "sessions/policy/profile.h"

/* A profile that is `base`, but for a session's environment. It has its own `root`, `env`,
 * `mounts`, `preload`, `activation` and `environment`, which start as copies. Whatever else it
 * points to is borrowed from `base`, which it retains. */
struct profile *profile_derive(struct profile *base);

/* Whether `profile` is `other`, or was derived from it in any number of steps. */
bool profile_stands_on(const struct profile *profile, const struct profile *other);
