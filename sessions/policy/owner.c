#include "sessions/policy/owner.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"

struct owner *owner_new(const char *name, bool is_admin)
{
    struct owner *owner = alloc_zeroed(sizeof(*owner));

    owner->references = 1;
    owner->name = alloc_string(name);
    owner->is_admin = is_admin;
    return owner;
}

void owner_update(struct owner *owner, const struct owner *model)
{
    struct owner updated = *model;

    updated.references = owner->references;
    updated.name = owner->name;
    updated.profiles = (struct string_list){0};
    string_list_extend(&updated.profiles, &model->profiles);
    string_list_clear(&owner->profiles);
    *owner = updated;
}

struct owner *owner_retain(struct owner *owner)
{
    if (owner)
        owner->references++;
    return owner;
}

void owner_release(struct owner *owner)
{
    if (!owner || --owner->references > 0)
        return;
    free(owner->name);
    string_list_clear(&owner->profiles);
    free(owner);
}

const char *owner_name(const struct owner *owner)
{
    return owner ? owner->name : OWNER_ADMIN;
}

bool owner_may_see(const struct owner *caller, const char *owner_name)
{
    return !caller || caller->is_admin || strcmp(caller->name, owner_name) == 0;
}

static bool may_use(const struct owner *owner, const char *profile_name)
{
    return !owner || owner->profiles.count == 0 || string_list_has(&owner->profiles, profile_name);
}

struct profile *owner_choose_profile(const struct owner *owner, const struct profiles *profiles,
                                     const char *name, struct error *err)
{
    if (!name)
        name = may_use(owner, "default") ? "default" : owner->profiles.items[0];
    if (!may_use(owner, name)) {
        error_set(err, ERROR_FORBIDDEN, "this token may not use the profile \"%.128s\"", name);
        return NULL;
    }
    return profiles_find(profiles, name, err);
}
