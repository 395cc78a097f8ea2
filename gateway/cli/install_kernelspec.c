#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/server/config.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/public.h"

#define MAX_RESOURCE_BYTES (4 * MIB)

struct choices {
    const char *spec_name;
    const char *name;
    const char *display_name;
    const char *prefix;
    const char *profile;
    const char *config;
    struct string_list mounts;
};

static json_t *wrapper_argv(const struct choices *choices, const struct kernelspec *spec)
{
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *config = choices->config ? layout_absolute(choices->config) : NULL;
    AUTO_STRINGS struct string_list argv = {0};

    string_list_add(&argv, program ? program : "cellblock");
    string_list_add(&argv, "kernel");
    cli_add_flag(&argv, "--kernel", spec->name);
    cli_add_flag(&argv, "--profile", choices->profile);
    cli_add_flag(&argv, "--config", config);
    for (size_t i = 0; i < choices->mounts.count; i++)
        cli_add_flag(&argv, "--mount", choices->mounts.items[i]);
    cli_add_flag(&argv, "--connection-file", "{connection_file}");
    string_list_add(&argv, "--");
    return string_list_to_json(&argv);
}

static json_t *wrapper_json(const struct choices *choices, const struct kernelspec *spec)
{
    /* So that the same spec is found later, whatever environment Jupyter runs in. */
    AUTO_FREE char *data_directory = path_resolve(spec->directory, "../..");
    const char *display_name = json_string_value(json_object_get(spec->json, "display_name"));
    bool debugs =
        json_is_true(json_object_get(json_object_get(spec->json, "metadata"), "debugger"));

    return json_pack("{so so sO ss s{ss} s{sb s{ss}}}", "argv", wrapper_argv(choices, spec),
                     "display_name",
                     choices->display_name ? json_string(choices->display_name)
                                           : json_sprintf("%s in cellblock", display_name),
                     "language", json_object_get(spec->json, "language"), "interrupt_mode",
                     "message", "env", "JUPYTER_PATH", data_directory, "metadata", "debugger",
                     debugs, "cellblock", "wraps", spec->name);
}

static bool copy_resources(const struct kernelspec *spec, const char *directory, struct error *err)
{
    AUTO_STRINGS struct string_list files = {0};

    kernelspec_list_resources(spec, &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *from = path_resolve(spec->directory, files.items[i]);
        AUTO_FREE char *to = path_resolve(directory, files.items[i]);
        AUTO_BUFFER struct buffer bytes = {0};

        if (!file_read(from, MAX_RESOURCE_BYTES, &bytes, err) ||
            !file_replace(to, buffer_bytes(&bytes), 0644, err))
            return false;
    }
    return true;
}

static bool is_vacant(const char *name, const char *directory, struct error *err)
{
    struct kernelspec *existing = kernelspec_load(name, directory, err);
    bool foreign = existing && !kernelspec_is_wrapper(existing);

    kernelspec_free(existing);
    return !foreign ||
           error_set(err, ERROR_CONFLICT,
                     "%s holds another kernel's spec; choose a different --name", directory);
}

static bool install(const struct choices *choices, const struct kernelspec *spec, struct error *err)
{
    AUTO_FREE char *name =
        choices->name ? alloc_string(choices->name) : alloc_format("cellblock-%s", spec->name);
    AUTO_FREE char *prefix = choices->prefix ? layout_absolute(choices->prefix) : NULL;
    AUTO_FREE char *data = prefix ? path_resolve(prefix, "share/jupyter") : layout_jupyter_data();
    AUTO_FREE char *directory = alloc_format("%s/kernels/%s", data, name);
    AUTO_FREE char *file = path_resolve(directory, "kernel.json");
    AUTO_JSON json_t *json = wrapper_json(choices, spec);

    if (!kernelspec_name_is_valid(name))
        return error_set(err, ERROR_INVALID, "a name has only letters, digits, '.', '_' and '-'");
    if (!json)
        return error_set(err, ERROR_INVALID, "a path or an option's value is not UTF-8");

    AUTO_FREE char *text = alloc_check(json_dumps(json, JSON_INDENT(2)));
    if (!is_vacant(name, directory, err) || !file_make_directories(directory, 0755, err) ||
        !copy_resources(spec, directory, err) || !file_replace(file, bytes_of(text), 0644, err))
        return false;
    printf("Installed kernelspec %s in %s\n", name, directory);
    return true;
}

/* Tries the options now, rather than when Jupyter starts the kernel and hides its errors. */
static struct kernelspec *choose_spec(const struct choices *choices, struct error *err)
{
    struct config *config = config_load(
        &(struct config_sources){.file = choices->config, .mounts = &choices->mounts}, err);
    struct kernelspec *spec = NULL;
    const struct profile *profile =
        config ? owner_choose_profile(NULL, &config->profiles, choices->profile, err) : NULL;

    if (profile) {
        AUTO_FREE char *name = catalog_choose(profile, choices->spec_name, config->default_kernel);
        spec = catalog_load(profile, name, err);
    }
    config_free(config);
    return spec;
}

int command_install_kernelspec(int argc, char **argv)
{
    struct choices choices = {0};
    const struct flag flags[] = {
        {"kernel", 'k', "NAME", "The kernelspec to jail (python3)", .value = &choices.spec_name},
        {"name", 0, "NAME", "The new spec's name (cellblock-NAME)", .value = &choices.name},
        {"display-name", 0, "TEXT", "What menus call it", .value = &choices.display_name},
        {"prefix", 0, "DIR", "Install in this environment, not for the user",
         .value = &choices.prefix},
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share a folder; \".\" is each notebook's own",
         .values = &choices.mounts},
        {"profile", 0, "NAME", "The limits and mounts to use (default)", .value = &choices.profile},
        {"config", 0, "FILE", "Read profiles from this JSON file", .value = &choices.config},
        {0},
    };
    const struct usage usage = {
        "install-kernelspec [OPTION]...",
        "Register a jailed form of a kernel, for papermill, jupyter console, jupyter execute and\n"
        "a local JupyterLab to pick by name.",
        flags, NULL};
    int status;

    if (cli_parse(&usage, argc, argv, &status)) {
        struct error err;
        struct kernelspec *spec = choose_spec(&choices, &err);

        status = spec && install(&choices, spec, &err) ? EXIT_SUCCESS : cli_fail(&err);
        kernelspec_free(spec);
    }
    string_list_clear(&choices.mounts);
    return status;
}
