#include "sessions/policy/package_policy.h"

#include <ctype.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/login.h"
#include "protocol/egress/secrets.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Enough for names, extras, versions and markers, and too few for a URL, a path or a comment. */
#define REQUIREMENT_CHARACTERS ALPHANUMERIC " ._-[](),;<>=!~*+|'\""
#define URL_CHARACTERS ALPHANUMERIC "._-~:/[]%+"

#define MAX_WISH_BYTES (512 * KIB) /* a requirements file with hashes is long */

enum {
    MAX_REQUIREMENTS = 1000,
    MAX_REQUIREMENT_BYTES = 256,
};

static bool check_requirement(const char *text, struct error *err)
{
    if (strlen(text) > MAX_REQUIREMENT_BYTES)
        return error_set(err, ERROR_INVALID, "\"%.40s...\" is over %d bytes", text,
                         MAX_REQUIREMENT_BYTES);
    return ((isalnum((unsigned char)text[0]) || text[0] == '_') &&
            !text[strspn(text, REQUIREMENT_CHARACTERS)]) ||
           error_set(err, ERROR_INVALID,
                     "\"%s\" is not a name with versions, such as \"numpy<2\". Packages come only "
                     "from the operator's indexes, so it can be no option, URL or path",
                     text);
}

static bool read_requirements(const json_t *json, const char *key, json_t *wish, struct error *err)
{
    AUTO_STRINGS struct string_list items = {0};

    if (json_array_size(json_object_get(json, key)) > MAX_REQUIREMENTS)
        return error_set(err, ERROR_INVALID, "there are over %d", MAX_REQUIREMENTS);
    if (!json_field_strings(json, key, &items, err))
        return false;
    for (size_t i = 0; i < items.count; i++) {
        if (!check_requirement(items.items[i] + strspn(items.items[i], " "), err))
            return false;
    }
    if (items.count > 0)
        json_object_set_new(wish, key, string_list_to_json(&items));
    return true;
}

/* The build reads them, in its jail. */
static bool read_files(const json_t *json, json_t *wish, struct error *err)
{
    static const char *const keys[] = {"environment", "script"};
    static const char *const lists[] = {"requirements", "constraints"};

    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        AUTO_STRINGS struct string_list files = {0};

        if (!json_field_strings(json, lists[i], &files, err))
            return false;
        if (files.count > 0)
            json_object_set_new(wish, lists[i], string_list_to_json(&files));
    }
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const char *text = "";

        if (!json_field_string(json, keys[i], &text, err))
            return false;
        if (text[0])
            json_object_set_new(wish, keys[i], json_string(text));
    }
    return true;
}

bool package_wish_read(json_t *json, json_t **wish, struct error *err)
{
    static const char *const keys[] = {
        "pip", "conda", "requirements", "constraints", "environment", "script", NULL};

    *wish = json_object();
    if (!json || json_is_null(json))
        return true;

    AUTO_JSON json_t *object =
        json_is_array(json) ? json_pack("{sO}", "pip", json) : json_incref(json);
    if (!json_is_object(object))
        return error_set(err, ERROR_INVALID,
                         "expected an array, such as [\"xarray\"], or an object");
    if (json_dumpb(object, NULL, 0, JSON_COMPACT) > MAX_WISH_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it is over %zu bytes", MAX_WISH_BYTES);
    return json_field_only(object, keys, err) && read_requirements(object, "pip", *wish, err) &&
           read_requirements(object, "conda", *wish, err) && read_files(object, *wish, err);
}

/* A comma also stands between extras, and between the bounds of a version. */
static size_t first_requirement_len(const char *word)
{
    bool is_in_extras = false;
    size_t len = 0;

    for (; word[len]; len++) {
        const char *rest = word + len + 1;

        is_in_extras = word[len] == '[' || (is_in_extras && word[len] != ']');
        if (word[len] == ',' && !is_in_extras && isalnum((unsigned char)rest[strspn(rest, " ")]))
            break;
    }
    return len;
}

json_t *package_wish_of_words(const struct string_list *words)
{
    json_t *wish = json_pack("{s[] s[]}", "pip", "conda");

    for (size_t i = 0; i < words->count; i++) {
        for (const char *rest = words->items[i]; *rest; rest += strspn(rest, ", ")) {
            AUTO_FREE char *text = alloc_substring(rest, first_requirement_len(rest));
            bool is_conda = bytes_starts_with(bytes_of(text), "conda:");

            json_array_append_new(json_object_get(wish, is_conda ? "conda" : "pip"),
                                  json_lossy_string(text + (is_conda ? strlen("conda:") : 0)));
            rest += strlen(text);
        }
    }
    return wish;
}

bool package_policy_add(struct package_policy *policy, json_t *json, struct error *err)
{
    AUTO_JSON json_t *wish = NULL;

    if (!package_wish_read(json, &wish, err))
        return false;
    if (!policy->wishes)
        policy->wishes = json_array();
    if (json_object_size(wish) > 0)
        json_array_append(policy->wishes, wish);
    return true;
}

/* Packages' build code could read a password in a URL, so the proxy adds it. */
static bool keep_login(struct package_policy *policy, const char *site, const char *login,
                       struct error *err)
{
    AUTO_JSON json_t *secret =
        json_pack("{ss ss s[s]}", "value", login, "header", "Authorization", "hosts", site);
    AUTO_FREE char *name = alloc_format("INDEX_%zu", json_object_size(policy->logins) + 1);
    AUTO_EGRESS_SECRETS struct egress_secrets checked = {0};
    const char *other_name;
    json_t *other;

    json_object_foreach (policy->logins, other_name, other) {
        if (json_equal(json_object_get(other, "hosts"), json_object_get(secret, "hosts")))
            return json_equal(other, secret) ||
                   error_set(err, ERROR_INVALID, "%s is given two passwords", site);
    }
    policy->logins = policy->logins ?: json_object();
    json_object_set(policy->logins, name, secret);
    return egress_secrets_read(policy->logins, &checked, err);
}

/* Takes any login out of `*written`. */
static bool allow_host_of(struct package_policy *policy, char **written, struct error *err)
{
    AUTO_FREE char *login = NULL;
    AUTO_FREE char *url = egress_login_split(*written, &login, err);

    if (!url)
        return false;
    alloc_replace(written, url);

    bool is_secure = bytes_starts_with(bytes_of(url), "https://");
    if ((!is_secure && !bytes_starts_with(bytes_of(url), "http://")) ||
        url[strspn(url, URL_CHARACTERS)])
        return error_set(err, ERROR_INVALID, "\"%.200s\" is not a plain http or https URL", url);

    const char *start = strchr(url, ':') + strlen("://");
    AUTO_FREE char *host = alloc_substring(start, strcspn(start, "/"));
    bool has_port = strchr(strrchr(host, ']') ?: host, ':') != NULL;
    AUTO_FREE char *rule = alloc_format("%s%s", host, has_port ? "" : is_secure ? ":443" : ":80");

    string_list_add(&policy->hosts, rule);
    if (strcmp(rule, "pypi.org:443") == 0)
        string_list_add(&policy->hosts, "files.pythonhosted.org:443");

    AUTO_FREE char *site = alloc_format("%s://%s", is_secure ? "https" : "http", rule);
    return !login || keep_login(policy, site, login, err);
}

static bool allow_hosts_of(struct package_policy *policy, struct string_list *urls,
                           struct error *err)
{
    for (size_t i = 0; i < urls->count; i++) {
        if (!allow_host_of(policy, &urls->items[i], err))
            return false;
    }
    return true;
}

static bool read_indexes(struct package_policy *policy, json_t *json, struct error *err)
{
    static const char *const keys[] = {"pip", "conda", "hosts", NULL};
    AUTO_EGRESS_RULES struct egress_rules rules = {0};

    if (!json) {
        string_list_add(&policy->indexes, "https://pypi.org/simple");
        string_list_add(&policy->channels, "https://conda.anaconda.org/conda-forge");
    } else if (!json_field_only(json, keys, err) ||
               !json_field_strings(json, "pip", &policy->indexes, err) ||
               !json_field_strings(json, "conda", &policy->channels, err) ||
               !json_field_strings(json, "hosts", &policy->hosts, err)) {
        return false;
    }
    if (!allow_hosts_of(policy, &policy->indexes, err) ||
        !allow_hosts_of(policy, &policy->channels, err))
        return false;
    for (size_t i = 0; i < policy->hosts.count; i++) {
        if (!egress_rules_add(&rules, policy->hosts.items[i], err))
            return false;
    }
    return true;
}

bool package_policy_read(struct package_policy *policy, json_t *json, struct error *err)
{
    json_t *indexes = NULL;

    if (!json_field_bool(json, "allow_packages", &policy->may_ask, err) ||
        !json_field_object(json, "indexes", &indexes, err))
        return false;
    if (!read_indexes(policy, indexes, err))
        return error_wrap(err, "\"indexes\"");
    return package_policy_add(policy, json_object_get(json, "packages"), err) ||
           error_wrap(err, "\"packages\"");
}

void package_policy_clear(struct package_policy *policy)
{
    json_decref(TAKE(policy->wishes));
    json_decref(TAKE(policy->logins));
    string_list_clear(&policy->indexes);
    string_list_clear(&policy->channels);
    string_list_clear(&policy->hosts);
}
