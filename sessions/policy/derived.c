#include "sessions/policy/derived.h"

#include "protocol/base/alloc.h"

static struct string_list copy_of(const struct string_list *list)
{
    struct string_list copy = {0};

    string_list_extend(&copy, list);
    return copy;
}

struct profile *profile_derive(struct profile *base)
{
    struct profile *profile = alloc_zeroed(sizeof(*profile));

    *profile = *base;
    profile->references = 1;
    profile->base = profile_retain(base);
    profile->root = alloc_string(base->root);
    profile->env = copy_of(&base->env);
    profile->preload = copy_of(&base->preload);
    profile->mounts = (struct jail_mounts){0};
    jail_mounts_extend(&profile->mounts, &base->mounts);
    profile->activation.path = copy_of(&base->activation.path);
    profile->activation.kernel = alloc_string(base->activation.kernel);
    profile->environment = base->environment ? json_copy(base->environment) : json_object();
    return profile;
}

bool profile_stands_on(const struct profile *profile, const struct profile *other)
{
    while (profile && profile != other)
        profile = profile->base;
    return profile != NULL;
}
