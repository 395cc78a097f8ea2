/* What operators write: the config, a kernel.json, a connection file and the text of a mount. */

#include <stdlib.h>

#include "gateway/server/config.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"
#include "protocol/jupyter/connection_file.h"
#include "protocol/jupyter/kernelspec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_error(const struct error *err)
{
    require(err->message[0] != '\0' && utf8_is_valid(bytes_of(err->message)));
}

static bool is_normal(const char *path)
{
    AUTO_FREE char *normal = path_normalize(path);

    return strcmp(normal, path) == 0;
}

static void check_profile(const struct profile *profile)
{
    struct error err;

    require(kernelspec_name_is_valid(profile->name));
    require(limits_check(&profile->limits, &profile->ceilings, &err));
    for (size_t i = 0; i < profile->mounts.count; i++) {
        const struct jail_mount *mount = &profile->mounts.items[i];

        require(is_normal(mount->host) && is_normal(mount->jail) && strcmp(mount->jail, "/") != 0);
    }
}

static void read_config(struct config_sources sources)
{
    struct error err = {0};
    struct config *config = config_load(&sources, &err);

    if (!config) {
        check_error(&err);
        return;
    }
    require(config->http.request_timeout_ms > 0 && config->manager.max_starting > 0);
    require(config->manager.state_dir[0] == '/');
    require(!config->http.tls_cert == !config->http.tls_key);
    require(profiles_find(&config->profiles, "default", &err));
    for (size_t i = 0; i < config->profiles.count; i++)
        check_profile(config->profiles.items[i]);
    config_free(config);
}

static void read_kernelspec(json_t *json)
{
    AUTO_STRINGS struct string_list env = {0};
    struct error err = {0};
    struct kernelspec *spec = kernelspec_new("k", "/p/share/jupyter/kernels/k", json, &err);

    if (!spec) {
        check_error(&err);
        return;
    }
    require(spec->argv.count > 0 && !spec->argv.items[spec->argv.count]);
    require(json_is_string(json_object_get(spec->json, "display_name")));
    require(json_is_string(json_object_get(spec->json, "language")));
    require(json_is_object(json_object_get(spec->json, "metadata")));
    string_list_add(&env, "PATH=/bin");
    kernelspec_apply_env(spec, &env);
    for (size_t i = 0; i < env.count; i++)
        require(env.items[i][0] != '=' && strchr(env.items[i], '='));
    kernelspec_free(spec);
}

static void read_connection_file(struct bytes text)
{
    struct connection_file file;
    struct connection_file copy;
    struct error err = {0};

    if (!connection_file_parse(text, &file, &err)) {
        check_error(&err);
        return;
    }

    AUTO_FREE char *written = connection_file_format(&file);
    require(connection_file_parse(bytes_of(written), &copy, &err));
    require(strcmp(file.key, copy.key) == 0);
    for (int i = 0; i < PORT_COUNT; i++) {
        AUTO_FREE char *first = connection_file_endpoint(&file, i);
        AUTO_FREE char *second = connection_file_endpoint(&copy, i);

        require(strcmp(first, second) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {(const char *)data, size};
    struct error err;
    AUTO_JSON json_t *json = json_parse_object(text, &err);

    read_connection_file(text);
    if (json) {
        read_kernelspec(json_deep_copy(json));
        read_config((struct config_sources){.overrides = json});
    } else {
        AUTO_STRINGS struct string_list mounts = {0};
        AUTO_FREE char *mount = alloc_substring(text.data, text.len);

        string_list_add(&mounts, mount);
        read_config((struct config_sources){.mounts = &mounts});
    }
    return 0;
}
