#pragma once

#include "sessions/policy/profile.h"

/* The gateway's own token, and local commands, go by this name. */
#define OWNER_ADMIN "admin"

/* Whoever holds one token. A reload of the config changes it in place. Wherever a function takes an
 * owner, NULL stands for the admin. */
struct owner {
    size_t references;
    char *name;
    bool is_admin;               /* sees everyone's sessions */
    bool is_monitor;             /* reads the metrics, and nothing else */
    bool is_revoked;             /* its token has left the config */
    struct string_list profiles; /* those it may use; empty for all */
    int64_t max_sessions;        /* 0 for no cap of its own */
    int64_t max_memory_mb;       /* over its sessions' limits; 0 for no cap of its own */
};

/* With one reference, every profile and no caps. */
struct owner *owner_new(const char *name, bool is_admin);

/* Gives `owner` the rights and caps of `model`. */
void owner_update(struct owner *owner, const struct owner *model);

/* Both accept NULL. */
struct owner *owner_retain(struct owner *owner);
void owner_release(struct owner *owner);

const char *owner_name(const struct owner *owner);

/* Whether `caller` may see and act on what belongs to `owner_name`. If not, answer as though the
 * thing did not exist. */
bool owner_may_see(const struct owner *caller, const char *owner_name);

/* The named profile, if the owner may use it. With no name: "default" or, if that is not allowed,
 * the owner's first. */
struct profile *owner_choose_profile(const struct owner *owner, const struct profiles *profiles,
                                     const char *name, struct error *err);
