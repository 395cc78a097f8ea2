#include "gateway/cli/secret_flag.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* No error quotes the word, in case someone has typed the value there. */
static bool add_word(json_t *wish, const char *word, struct error *err)
{
    const char *sign = strchr(word, '=');
    AUTO_FREE char *name = alloc_substring(word, strcspn(word, "="));
    AUTO_STRINGS struct string_list hosts = {0};
    const char *value = getenv(name);

    if (!sign || !value)
        return error_set(err, ERROR_INVALID,
                         "expected NAME=HOST[,HOST]..., with the value in the variable NAME");
    string_list_split(&hosts, sign + 1, ',');

    json_t *entry = json_object_get(wish, name);
    AUTO_JSON json_t *more = string_list_to_json(&hosts);
    return (entry ? json_array_extend(json_object_get(entry, "hosts"), more)
                  : json_object_set_new(
                        wish, name, json_pack("{ss sO}", "value", value, "hosts", more))) == 0 ||
           error_set(err, ERROR_INVALID, "a name, a host or a value is not UTF-8");
}

json_t *secret_flag_read(const struct string_list *words, struct error *err)
{
    AUTO_JSON json_t *wish = json_object();
    AUTO_EGRESS_SECRETS struct egress_secrets checked = {0};
    bool is_well = true;

    for (size_t i = 0; is_well && i < words->count; i++)
        is_well = add_word(wish, words->items[i], err);
    if (is_well && egress_secrets_read(wish, &checked, err))
        return TAKE(wish);
    error_wrap(err, "--secret");
    return NULL;
}

bool secret_flag_apply(struct config *config, const struct string_list *words, struct error *err)
{
    AUTO_JSON json_t *wish = secret_flag_read(words, err);

    for (size_t i = 0; wish && i < config->profiles.count; i++) {
        if (!secret_policy_add(&config->profiles.items[i]->secrets, wish, err))
            return error_wrap(err, "--secret");
    }
    return wish != NULL;
}
