#include "sessions/policy/secret_policy.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_value_file(json_t *entry, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct stat info;

    if (json_object_get(entry, "value"))
        return error_set(err, ERROR_INVALID, "give \"value\" or \"value_file\", not both");
    if (!file_read(path, 2 * EGRESS_MAX_SECRET_BYTES, &text, err))
        return false;
    if (stat(path, &info) < 0 || (info.st_mode & (S_IRWXG | S_IRWXO)))
        return error_set(err, ERROR_INVALID, "others can read %s: chmod it to 600", path);
    if (bytes_starts_with(buffer_bytes(&text), BYTE_ORDER_MARK))
        buffer_drop(&text, strlen(BYTE_ORDER_MARK));

    struct bytes value = bytes_trim(buffer_bytes(&text));
    json_object_del(entry, "value_file");
    return json_object_set_new(entry, "value", json_stringn(value.data, value.len)) == 0 ||
           error_set(err, ERROR_INVALID, "%s is not text", path);
}

static bool find_value(struct secret_policy *policy, json_t *entry, const char *base,
                       struct error *err)
{
    const char *file = NULL;

    if (!json_field_string(entry, "value_file", &file, err))
        return false;
    policy->is_in_config |= !file;
    if (!file)
        return true;

    AUTO_FREE char *path = path_resolve(base, file);
    string_list_add(&policy->files, path);
    return read_value_file(entry, path, err);
}

bool secret_policy_read(struct secret_policy *policy, json_t *json, const char *base,
                        struct error *err)
{
    AUTO_JSON json_t *wish = json_deep_copy(json);
    const char *name;
    json_t *entry;

    json_object_foreach (wish, name, entry) {
        if (!find_value(policy, entry, base, err))
            return error_wrap(err, "\"secrets\": \"%s\"", name);
    }
    return secret_policy_add(policy, wish, err) || error_wrap(err, "\"secrets\"");
}

bool secret_policy_add(struct secret_policy *policy, json_t *wish, struct error *err)
{
    AUTO_EGRESS_SECRETS struct egress_secrets checked = {0};

    if (json_object_size(wish) == 0)
        return true;
    policy->wish = policy->wish ?: json_object();
    json_object_update(policy->wish, wish);
    return egress_secrets_read(policy->wish, &checked, err);
}

void secret_policy_clear(struct secret_policy *policy)
{
    json_decref(TAKE(policy->wish));
    string_list_clear(&policy->files);
}

/* On a shared host, a client could have guesses at the operator's value masked, and learn from the
 * result which were right. */
static bool check_apart(const struct egress_secret *own, const struct egress_secrets *operators,
                        struct error *err)
{
    for (size_t i = 0; i < operators->count; i++) {
        const struct egress_secret *other = &operators->items[i];

        if (strcmp(own->name, other->name) == 0 || egress_secrets_overlap(own, other))
            return error_set(err, ERROR_FORBIDDEN,
                             "\"%s\" shares its name or a host with the profile's secret %s",
                             own->name, other->name);
    }
    return true;
}

bool secret_policy_check(const struct secret_policy *policy, json_t *wish, const json_t *env,
                         struct error *err)
{
    AUTO_EGRESS_SECRETS struct egress_secrets own = {0};
    AUTO_EGRESS_SECRETS struct egress_secrets operators = {0};

    if (!egress_secrets_read(wish, &own, err) ||
        !egress_secrets_read(policy->wish, &operators, err))
        return false;
    for (size_t i = 0; i < own.count; i++) {
        if (json_object_get(env, own.items[i].name))
            return error_set(err, ERROR_INVALID, "\"%s\" is in \"env\" too", own.items[i].name);
        if (!check_apart(&own.items[i], &operators, err))
            return false;
    }
    return true;
}
