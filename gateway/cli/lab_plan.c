#include "gateway/cli/lab_plan.h"

#include <sodium.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

char *lab_state_path(const char *state_dir, const char *key)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    char name[2 * sizeof(digest) + 1];

    crypto_generichash(digest, sizeof(digest), (const unsigned char *)key, strlen(key), NULL, 0);
    return alloc_format("%s/lab/%s", state_dir,
                        sodium_bin2hex(name, sizeof(name), digest, sizeof(digest)));
}

json_t *lab_plan_new(const struct lab_options *options, const char *state_dir, const char *own_dir,
                     const char *title, struct error *err)
{
    json_t *plan = json_pack("{ss ss+ ss+ ss* sb so s{ss*}}", "title", title, "home", own_dir,
                             "/jupyter", "usual_token_file", state_dir, "/token", "listen",
                             options->listen, "opens_browser", !options->has_no_browser, "limits",
                             string_list_to_json(&options->limits.limits), "variables",
                             "KERNEL_PROFILE", options->profile);

    if (!plan)
        error_set(err, ERROR_INVALID, "a path or an option's value is not UTF-8");
    return plan;
}

void lab_plan_set_variable(json_t *plan, const char *name, const char *value)
{
    if (value && value[0])
        json_object_set_new(json_object_get(plan, "variables"), name, json_lossy_string(value));
}
