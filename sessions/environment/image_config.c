#include "sessions/environment/image_config.h"

#include <strings.h>
#include <sys/utsname.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/ipc/jail_plan.h"

#define MAX_ENV_BYTES (32 * KIB)

enum {
    MAX_VARIABLES = 512
};

/* The image's user, home and proxies do not exist in a jail. */
static const char *const overruled[] = {"HOME",        "USER",      "LOGNAME", "HTTP_PROXY",
                                        "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"};

/* Where OCI's name differs from Linux's. */
static const struct {
    const char *machine, *architecture;
} machines[] = {{"x86_64", "amd64"}, {"aarch64", "arm64"}, {"loongarch64", "loong64"}};

static bool check_platform(const json_t *config, struct error *err)
{
    struct utsname host = {0};
    const char *own = host.machine;

    uname(&host);
    for (size_t i = 0; i < ARRAY_LEN(machines); i++) {
        if (strcmp(machines[i].machine, host.machine) == 0)
            own = machines[i].architecture;
    }

    const char *system = "linux";
    const char *architecture = own;
    if (!json_field_string(config, "os", &system, err) ||
        !json_field_string(config, "architecture", &architecture, err))
        return false;
    return ((!system[0] || strcmp(system, "linux") == 0) &&
            (!architecture[0] || strcmp(architecture, own) == 0)) ||
           error_set(err, ERROR_INVALID, "it is for %.40s/%.40s, and this host is linux/%s", system,
                     architecture, own);
}

static void add_variable(json_t *env, const char *text)
{
    const char *value = strchr(text, '=');

    if (!value || value == text)
        return;

    AUTO_FREE char *name = alloc_substring(text, (size_t)(value++ - text));
    for (size_t i = 0; i < ARRAY_LEN(overruled); i++) {
        if (strcasecmp(name, overruled[i]) == 0)
            return;
    }
    json_object_set_new(env, name,
                        strcmp(name, "PATH") == 0
                            ? json_sprintf(JAIL_HOME "/.local/bin:" JAIL_PROGRAMS ":%s", value)
                            : json_string(value));
}

json_t *image_config_read(struct bytes text, struct error *err)
{
    AUTO_JSON json_t *config = json_parse_object(text, err);
    AUTO_STRINGS struct string_list variables = {0};
    AUTO_JSON json_t *env = json_object();

    if (!config || !check_platform(config, err) ||
        !json_field_strings(json_object_get(config, "config"), "Env", &variables, err))
        return NULL;
    for (size_t i = 0; i < variables.count; i++)
        add_variable(env, variables.items[i]);
    if (json_object_size(env) <= MAX_VARIABLES &&
        json_dumpb(env, NULL, 0, JSON_COMPACT) <= MAX_ENV_BYTES)
        return TAKE(env);
    error_set(err, ERROR_INVALID, "its ENV is over %d variables or %zu bytes", MAX_VARIABLES,
              MAX_ENV_BYTES);
    return NULL;
}

bool image_config_apply(const json_t *facts, struct string_list *env, struct error *err)
{
    AUTO_STRINGS struct string_list all = {0};

    if (!json_field_variables(facts, "env", &all, err))
        return false;
    string_list_merge_variables(&all, env);
    string_list_merge_variables(env, &all);
    return true;
}
