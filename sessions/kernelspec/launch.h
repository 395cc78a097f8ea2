#pragma once

#include "protocol/jupyter/kernelspec.h"
#include "sessions/policy/public.h"

/* How to start a kernel in a jail: its command, its environment, and what to mount for it. */
struct launch {
    json_t *request; /* the body of REQUEST_START_KERNEL */
    struct jail_mounts mounts;
    char *spec_name;
    struct string_list own_env;    /* as launch_plan was given it */
    struct string_list common_env; /* what it would be for a session that asked for nothing */
};

/* Adds what every process in a jail starts with. Nothing comes from the host's environment. */
void launch_base_env(const struct profile *profile, struct string_list *env);

/* The same with the profile's packages on PATH, for commands where there is no kernel. */
void launch_plain_env(const struct profile *profile, struct string_list *env);

/* Fills a zeroed `launch`; clear it afterwards, whatever the result. The spec's variables go on
 * top of the profile's, and `own_env` on top of those. */
bool launch_plan(struct launch *launch, const struct kernelspec *spec,
                 const struct profile *profile, const struct limits *limits,
                 const struct string_list *own_env, const char *cwd, struct error *err);
void launch_clear(struct launch *launch);

const char *launch_cwd(const struct launch *launch);

/* Changes the variables that were made from the limits `before`, for the kernel's next start. */
void launch_follow_limits(struct launch *launch, const struct limits *before,
                          const struct limits *after);
