#pragma once

#include "protocol/base/string_list.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/profile.h"

/* Paths that no jail may hold: the state directory, tokens, a TLS key, the audit log. */

/* Adds the real form of `path`, if it or its directory exists. */
void secrets_add(struct string_list *secrets, const char *path);

/* Fails if a jail that holds `path`, which may be NULL, would hold a secret or part of one. */
bool secrets_check_path(const struct string_list *secrets, const char *path, struct error *err);

/* Fails if a mount holds a secret or lies within one, or if a secret lies in the system
 * directories, which every jail holds. */
bool secrets_check(const struct string_list *secrets, const struct jail_mounts *mounts,
                   struct error *err);

/* Both of those, for a profile's mounts and root. */
bool secrets_check_profile(const struct string_list *secrets, const struct profile *profile,
                           struct error *err);
bool secrets_check_profiles(const struct string_list *secrets, const struct profiles *profiles,
                            struct error *err);

/* The same for a session's jail, but for its workspace. */
bool secrets_check_jail(const struct string_list *secrets, const struct jail_plan *jail,
                        struct error *err);
