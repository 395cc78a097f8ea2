#include "sessions/policy/image_policy.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/egress/control.h"

#define MAX_LOGINS_BYTES (1 * MIB)
#define BASE64 "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/="

/* Resolves the links in as much of a path, or a pattern of paths, as exists. */
static void resolve_links(struct image_reference *reference)
{
    AUTO_FREE char *known = reference->host ? NULL : alloc_string(reference->name);

    for (; known && known[0]; *strrchr(known, '/') = '\0') {
        AUTO_FREE char *real = realpath(known, NULL);

        if (real) {
            AUTO_FREE char *whole = alloc_format("%s%s", real, reference->name + strlen(known));

            free(reference->name);
            reference->name = path_normalize(whole);
            return;
        }
    }
}

static bool read_patterns(struct image_policy *policy, const json_t *json, const char *base,
                          struct error *err)
{
    AUTO_STRINGS struct string_list given = {0};

    if (!json_field_strings(json, "images", &given, err))
        return false;
    for (size_t i = 0; i < given.count; i++) {
        AUTO_IMAGE_REFERENCE struct image_reference pattern = {0};

        if (!image_pattern_read(&pattern, given.items[i], base, err))
            return error_wrap(err, "\"images\"");
        resolve_links(&pattern);

        AUTO_FREE char *text = image_reference_format(&pattern);
        string_list_add(&policy->patterns, text);
    }
    return true;
}

/* `path` is a file that `docker login` or `skopeo login` wrote. Only this host's entry is kept. */
static json_t *read_login(const char *path, const char *host, struct error *err)
{
    AUTO_JSON json_t *file = json_read_object(path, MAX_LOGINS_BYTES, err);
    AUTO_FREE char *url = strcmp(host, "docker.io") == 0
                              ? alloc_string("https://index.docker.io/v1/")
                              : alloc_format("https://%s", host);
    const json_t *all = json_object_get(file, "auths");
    json_t *login =
        json_object_get(json_object_get(all, host) ?: json_object_get(all, url), "auth");
    const char *text = json_string_value(login);

    if (text && text[0] && !text[strspn(text, BASE64)])
        return json_incref(login);
    if (file)
        error_set(err, ERROR_INVALID, "%s has no \"auth\" for it under \"auths\"", path);
    return NULL;
}

static bool read_registry(json_t *json, const char *host, const char *base, struct error *err)
{
    static const char *const keys[] = {"insecure", "hosts", "ca", "auth", NULL};
    AUTO_EGRESS_RULES struct egress_rules hosts = {0};
    const char *ca = NULL;
    const char *auth = NULL;

    if (!json_is_object(json))
        return error_set(err, ERROR_INVALID, "expected an object");
    if (!json_field_only(json, keys, err) ||
        !json_field_bool(json, "insecure", &(bool){false}, err) ||
        !egress_rules_read(json, "hosts", &hosts, err) ||
        !json_field_string(json, "ca", &ca, err) || !json_field_string(json, "auth", &auth, err))
        return false;

    AUTO_FREE char *ca_path = ca ? path_resolve(base, ca) : NULL;
    AUTO_FREE char *auth_path = auth ? path_resolve(base, auth) : NULL;
    AUTO_BUFFER struct buffer readable = {0};

    if (ca_path && !file_read(ca_path, MAX_LOGINS_BYTES, &readable, err))
        return false;
    if (ca_path)
        json_object_set_new(json, "ca", json_string(ca_path));
    return !auth_path || json_object_set_new(json, "auth", read_login(auth_path, host, err)) == 0;
}

bool image_policy_read(struct image_policy *policy, const json_t *json, const char *base,
                       struct error *err)
{
    AUTO_IMAGE_REFERENCE struct image_reference own = {0};
    const char *text = NULL;
    json_t *registries = NULL;
    const char *host;
    json_t *registry;

    if (!json_field_string(json, "image", &text, err) ||
        !json_field_object(json, "registries", &registries, err))
        return false;
    if (text && json_is_string(json_object_get(json, "root")))
        return error_set(err, ERROR_INVALID, "give \"root\" or \"image\", not both");
    if (text && !image_reference_read(&own, text, base, err))
        return error_wrap(err, "\"image\"");
    policy->own = text ? image_reference_format(&own) : NULL;
    policy->registries = json_deep_copy(registries);
    json_object_foreach (policy->registries, host, registry) {
        if (!read_registry(registry, host, base, err))
            return error_wrap(err, "\"registries\": \"%s\"", host);
    }
    return read_patterns(policy, json, base, err);
}

void image_policy_clear(struct image_policy *policy)
{
    free(policy->own);
    string_list_clear(&policy->patterns);
    json_decref(policy->registries);
    *policy = (struct image_policy){0};
}

static bool has_match(const struct image_policy *policy, const struct image_reference *reference,
                      bool heeds_tags)
{
    for (size_t i = 0; i < policy->patterns.count; i++) {
        AUTO_IMAGE_REFERENCE struct image_reference pattern = {0};
        bool is_read =
            image_pattern_read(&pattern, policy->patterns.items[i], NULL, &(struct error){0});

        if (!heeds_tags) {
            free(TAKE(pattern.tag));
            free(TAKE(pattern.digest));
        }
        if (is_read && image_pattern_matches(&pattern, reference))
            return true;
    }
    return false;
}

bool image_policy_knows(const struct image_policy *policy, const struct image_reference *reference)
{
    return has_match(policy, reference, false);
}

bool image_policy_grant(const struct image_policy *policy, const char *wish,
                        struct image_reference *reference, bool *is_own, struct error *err)
{
    if (!image_reference_read(reference, wish ? wish : policy->own, NULL, err))
        return false;

    AUTO_FREE char *text = image_reference_format(reference);
    *is_own = policy->own && strcmp(text, policy->own) == 0;
    resolve_links(reference);
    if (!reference->host && strchr(reference->name, ':'))
        return error_set(err, ERROR_FORBIDDEN, "%.300s leads to a path with a colon", text);
    if (*is_own || has_match(policy, reference, true))
        return true;
    if (policy->patterns.count == 0)
        return error_set(
            err, ERROR_FORBIDDEN,
            "the profile lets a session name no image; its \"images\" would list those "
            "that it may");
    return error_set(err, ERROR_FORBIDDEN, "%.300s matches none of the profile's \"images\"", text);
}
