#include "protocol/jupyter/kernelspec.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    MAX_NAME_BYTES = 128,
    MAX_FILE_BYTES = 64 * 1024
};

bool kernelspec_name_is_valid(const char *name)
{
    size_t len = strlen(name);

    return len <= MAX_NAME_BYTES && strspn(name, ALPHANUMERIC "._-") == len &&
           strspn(name, ".") < len;
}

static bool read_argv(struct kernelspec *spec, struct error *err)
{
    /* A spec lies in PREFIX/share/jupyter/kernels/NAME. */
    AUTO_FREE char *prefix = path_resolve(spec->directory, "../../../..");

    if (!json_field_strings(spec->json, "argv", &spec->argv, err))
        return false;
    if (spec->argv.count == 0)
        return error_set(err, ERROR_INVALID, "\"argv\" names no program");
    string_list_substitute(&spec->argv, "{resource_dir}", spec->directory);
    string_list_substitute(&spec->argv, "{prefix}", prefix);
    return true;
}

/* Deno's own kernelspec names no mode, yet SIGINT ends it and only a message stops a cell. */
static const char *usual_interrupt_mode(const struct kernelspec *spec)
{
    return strcmp(basename(spec->argv.items[0]), "deno") == 0 ? "message" : "signal";
}

static bool read_fields(struct kernelspec *spec, struct error *err)
{
    const char *display_name = spec->name;
    const char *language = "";
    const char *mode = NULL;
    json_t *metadata = NULL;

    if (!read_argv(spec, err) || !json_field_variables(spec->json, "env", &spec->env, err) ||
        !json_field_string(spec->json, "display_name", &display_name, err) ||
        !json_field_string(spec->json, "language", &language, err) ||
        !json_field_string(spec->json, "interrupt_mode", &mode, err) ||
        !json_field_object(spec->json, "metadata", &metadata, err))
        return false;

    if (display_name[0] == '\0')
        display_name = spec->name;
    if (!mode)
        mode = usual_interrupt_mode(spec);
    spec->interrupt_by_message = strcasecmp(mode, "message") == 0;
    if (!spec->interrupt_by_message && strcasecmp(mode, "signal") != 0)
        return error_set(err, ERROR_INVALID,
                         "\"interrupt_mode\" must be \"signal\" or \"message\"");

    json_object_update_new(spec->json,
                           json_pack("{ss ss ss so}", "display_name", display_name, "language",
                                     language, "interrupt_mode", mode, "metadata",
                                     metadata ? json_incref(metadata) : json_object()));
    return true;
}

struct kernelspec *kernelspec_new(const char *name, const char *directory, json_t *json,
                                  struct error *err)
{
    struct kernelspec *spec = alloc_zeroed(sizeof(*spec));

    spec->name = alloc_string(name);
    spec->directory = alloc_string(directory);
    spec->json = json;
    if (read_fields(spec, err))
        return spec;
    error_wrap(err, "%s/kernel.json", directory);
    kernelspec_free(spec);
    return NULL;
}

struct kernelspec *kernelspec_load(const char *name, const char *directory, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/kernel.json", directory);
    json_t *json = json_read_object(path, MAX_FILE_BYTES, err);

    return json ? kernelspec_new(name, directory, json, err) : NULL;
}

void kernelspec_free(struct kernelspec *spec)
{
    if (!spec)
        return;
    free(spec->name);
    free(spec->directory);
    free(spec->root);
    json_decref(spec->json);
    string_list_clear(&spec->argv);
    string_list_clear(&spec->env);
    free(spec);
}

bool kernelspec_is_wrapper(const struct kernelspec *spec)
{
    return json_object_get(json_object_get(spec->json, "metadata"), "cellblock") != NULL;
}

static int is_resource(const struct dirent *entry)
{
    const char *name = entry->d_name;

    return kernelspec_name_is_valid(name) &&
           (fnmatch("logo-*.*", name, 0) == 0 || strcmp(name, "kernel.js") == 0 ||
            strcmp(name, "kernel.css") == 0);
}

void kernelspec_list_resources(const struct kernelspec *spec, struct string_list *files)
{
    AUTO_FREE struct dirent **entries = NULL;
    AUTO_FREE char *directory = alloc_format("%s%s", spec->root ? spec->root : "", spec->directory);
    int count = scandir(directory, &entries, is_resource, alphasort);

    for (int i = 0; i < count; i++) {
        if (!spec->root || entries[i]->d_type == DT_REG)
            string_list_add(files, entries[i]->d_name);
        free(entries[i]);
    }
}

/* As Python's string.Template: $NAME, ${NAME} and $$. An unknown name is left as it stands. */
static char *expand(const char *text, const struct string_list *env)
{
    struct buffer out = {0};

    for (const char *dollar; (dollar = strchr(text, '$'));) {
        bool braced = dollar[1] == '{';
        const char *start = dollar + 1 + braced;
        size_t len = strspn(start, ALPHANUMERIC "_");
        AUTO_FREE char *name = alloc_substring(start, len);
        const char *value = braced && start[len] != '}' ? NULL : string_list_variable(env, name);

        buffer_append(&out, (struct bytes){text, (size_t)(dollar - text)});
        buffer_add(&out, value ? value : "$");
        text = value ? start + len + braced : dollar + 1 + (dollar[1] == '$');
    }
    buffer_add(&out, text);
    return buffer_take(&out);
}

void kernelspec_apply_env(const struct kernelspec *spec, struct string_list *env)
{
    AUTO_STRINGS struct string_list expanded = {0};

    for (size_t i = 0; i < spec->env.count; i++) {
        AUTO_FREE char *entry = expand(spec->env.items[i], env);

        string_list_add(&expanded, entry);
    }
    string_list_merge_variables(env, &expanded);
}
