#include "gateway/fronts/e2b/template_plan.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/template_names.h"
#include "gateway/fronts/e2b/users.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/embed.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

extern const char copy_step_script[];
EMBED(copy_step_script, "kernel-shim/shell/copy_step.sh");

#define STOCK_IMAGE "e2bdev/base"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    MAX_HASH_BYTES = 128,
    MAX_TEXT_BYTES = 32 * 1024, /* of the variables, and of each command that a snapshot keeps */
};

/* A command that only asks for packages, with the options that make no difference to which. */
static const struct installer {
    const char *kind;
    const char *const *commands;
    const char *options;
} installers[] = {
    {"pip",
     (const char *const[]){"pip install ", "pip3 install ", "python -m pip install ",
                           "python3 -m pip install ", "uv pip install ", NULL},
     "--user --system --no-cache-dir --no-cache --break-system-packages -U --upgrade -q --quiet"},
    {"conda",
     (const char *const[]){"conda install ", "mamba install ", "micromamba install ", NULL},
     "-y --yes -q --quiet -c --channel conda-forge"},
};

/* The state that steps pass on. */
struct draft {
    struct template_plan *plan;
    bool takes_packages;
    bool is_on_host;
    bool is_root;
    char *workdir; /* NULL for the user's home */
    struct buffer exports;
    size_t number;
};

static void draft_clear(struct draft *draft)
{
    free(draft->workdir);
    buffer_clear(&draft->exports);
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *argument(const struct string_list *args, size_t index)
{
    return index < args->count ? args->items[index] : "";
}

const char *template_plan_base(const json_t *definition)
{
    return text_of(definition, "fromTemplate") ?: DEFAULT_TEMPLATE;
}

bool template_hash_is_valid(const char *hash)
{
    return hash && hash[0] && strlen(hash) <= MAX_HASH_BYTES &&
           !hash[strspn(hash, NAME_CHARACTERS)];
}

void template_add_shell(struct string_list *argv, bool is_root, const char *text)
{
    if (is_root)
        string_list_add(argv, JAIL_SUDO);
    string_list_add(argv, "/bin/bash");
    string_list_add(argv, "-c");
    string_list_add(argv, text);
}

static const char *workdir_of(const struct draft *draft)
{
    return draft->workdir ?: draft->is_root ? JAIL_ROOT_HOME : JAIL_HOME;
}

static bool is_sealed_off(const char *path)
{
    return strcmp(path, "/") != 0 && !path_beneath(JAIL_HOME, path) && !path_beneath("/tmp", path);
}

/* Takes over `title`. */
static struct template_step *add_step(struct draft *draft, char *title)
{
    struct template_plan *plan = draft->plan;

    plan->steps = alloc_resize(plan->steps, plan->count + 1, sizeof(*plan->steps));
    plan->steps[plan->count] = (struct template_step){
        .number = draft->number, .title = title, .cwd = alloc_string(JAIL_HOME)};
    return &plan->steps[plan->count++];
}

/* Without the quotes around it. NULL if it is anything but a package's name, extras and versions.
 */
static char *read_package(const char *word)
{
    size_t len = strlen(word);
    bool is_quoted = len > 2 && strchr("'\"", word[0]) && word[len - 1] == word[0];
    AUTO_FREE char *spec = is_quoted ? alloc_substring(word + 1, len - 2) : alloc_string(word);

    return isalnum((unsigned char)spec[0]) && !spec[strspn(spec, NAME_CHARACTERS ".-[],<>=!~*+")] &&
                   !bytes_ends_with(bytes_of(spec), ".whl") &&
                   !bytes_ends_with(bytes_of(spec), ".tar.gz")
               ? TAKE(spec)
               : NULL;
}

static bool take_list(struct draft *draft, const struct installer *installer, const char *text)
{
    AUTO_STRINGS struct string_list options = {0};
    AUTO_STRINGS struct string_list words = {0};
    AUTO_JSON json_t *specs = json_array();
    json_t *wishes = draft->plan->wishes;

    string_list_split(&options, installer->options, ' ');
    string_list_split(&words, text, ' ');
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE char *spec = read_package(words.items[i]);

        if (string_list_has(&options, words.items[i]))
            continue;
        if (!spec)
            return false;
        json_array_append_new(specs, json_string(spec));
    }
    if (json_array_size(specs) == 0)
        return false;
    if (!json_object_get(wishes, "packages"))
        json_object_set_new(wishes, "packages", json_object());

    json_t *packages = json_object_get(wishes, "packages");
    if (json_array_extend(json_object_get(packages, installer->kind), specs) < 0)
        json_object_set(packages, installer->kind, specs);
    return true;
}

static bool take_packages(struct draft *draft, const char *text)
{
    for (size_t i = 0; draft->takes_packages && i < ARRAY_LEN(installers); i++) {
        for (const char *const *command = installers[i].commands; *command; command++) {
            if (bytes_starts_with(bytes_of(text), *command))
                return take_list(draft, &installers[i], text + strlen(*command));
        }
    }
    return false;
}

static bool read_run(struct draft *draft, const struct string_list *args, struct error *err)
{
    const char *text = argument(args, 0);
    bool is_root = argument(args, 1)[0] ? strcmp(argument(args, 1), "root") == 0 : draft->is_root;

    if (take_packages(draft, text))
        return true;
    if (draft->is_on_host && (strstr(text, "apt-get install ") || strstr(text, "apt install ")))
        return error_set(err, ERROR_UNSUPPORTED,
                         "apt is not supported by cellblock on the gateway's own system: start "
                         "from an image, or ask for conda's package with "
                         "runCmd(\"conda install NAME\")");

    AUTO_FREE char *script = alloc_format("%s%s", buffer_bytes(&draft->exports).data, text);
    struct template_step *step = add_step(draft, alloc_format("RUN %s", text));

    template_add_shell(&step->argv, is_root, script);
    alloc_replace(&step->cwd, workdir_of(draft));
    step->unseals = is_root || is_sealed_off(step->cwd) || user_calls_sudo(text);
    return true;
}

static bool read_copy(struct draft *draft, const struct string_list *args, const char *hash,
                      struct error *err)
{
    const char *given = argument(args, 1);
    const char *mode = argument(args, 3);
    AUTO_FREE char *to = path_resolve(workdir_of(draft), given);
    bool is_folder = bytes_ends_with(bytes_of(given), "/") || strcmp(given, ".") == 0;
    AUTO_FREE char *destination = alloc_format("%s%s", to, is_folder ? "/" : "");

    if (!template_hash_is_valid(hash) || !given[0] || mode[strspn(mode, "01234567")])
        return error_set(err, ERROR_INVALID,
                         "COPY needs a destination, a \"filesHash\", and a mode in octal or none");

    AUTO_FREE char *archive = alloc_format(TEMPLATE_CONTEXT "/%s", hash);
    const char *words[] = {"/bin/sh",   "-c", copy_step_script, "copy", archive, argument(args, 0),
                           destination, mode};
    struct template_step *step =
        add_step(draft, alloc_format("COPY %s %s", argument(args, 0), given));

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&step->argv, words[i]);
    step->unseals = is_sealed_off(to) || strcmp(to, "/") == 0;
    return true;
}

static bool read_workdir(struct draft *draft, const char *given, struct error *err)
{
    AUTO_FREE char *path = path_resolve(workdir_of(draft), given);

    if (strlen(path) >= LEASE_WORKDIR_BYTES)
        return error_set(err, ERROR_INVALID, "the working directory's path is too long");

    struct template_step *step = add_step(draft, alloc_format("WORKDIR %s", path));
    string_list_split(&step->argv, "mkdir -p", ' ');
    string_list_add(&step->argv, path);
    step->unseals = is_sealed_off(path);
    alloc_replace(&draft->workdir, path);
    return true;
}

/* A value may refer to other variables, which only a shell can look up. */
static bool read_variables(struct draft *draft, const struct string_list *args, struct error *err)
{
    for (size_t i = 0; i < args->count; i += 2) {
        const char *name = args->items[i];
        const char *value = argument(args, i + 1);

        if (!name[0] || isdigit((unsigned char)name[0]) || name[strspn(name, NAME_CHARACTERS)])
            return error_set(err, ERROR_INVALID, "\"%.64s\" is no name for a variable", name);
        if (!strchr(value, '$'))
            json_object_set_new(draft->plan->env, name, json_string(value));
        buffer_format(&draft->exports, "export %s=\"", name);
        for (const char *letter = value; *letter; letter++)
            buffer_format(&draft->exports, "%s%c", strchr("\"\\`", *letter) ? "\\" : "", *letter);
        buffer_add(&draft->exports, "\"; ");
    }
    return draft->exports.len <= MAX_TEXT_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the variables are over %d bytes", MAX_TEXT_BYTES);
}

static bool read_step(struct draft *draft, const json_t *step, struct error *err)
{
    const char *type = text_of(step, "type") ?: "";
    AUTO_STRINGS struct string_list args = {0};

    if (!json_field_strings(step, "args", &args, err))
        return false;
    if (strcasecmp(type, "RUN") == 0)
        return read_run(draft, &args, err);
    if (strcasecmp(type, "COPY") == 0)
        return read_copy(draft, &args, text_of(step, "filesHash"), err);
    if (strcasecmp(type, "ENV") == 0)
        return read_variables(draft, &args, err);
    if (strcasecmp(type, "WORKDIR") == 0)
        return read_workdir(draft, argument(&args, 0), err);
    if (strcasecmp(type, "USER") != 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "\"%.32s\" is not supported by cellblock: use RUN, COPY, ENV, WORKDIR and "
                         "USER",
                         type);
    draft->is_root = strcmp(argument(&args, 0), "root") == 0;
    return true;
}

static bool keep_command(const struct draft *draft, const json_t *definition, const char *key,
                         const char *fact, struct error *err)
{
    const char *text = "";

    if (!json_field_string(definition, key, &text, err))
        return false;
    if (strlen(text) > MAX_TEXT_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "\"%s\" is over %d bytes", key, MAX_TEXT_BYTES);
    if (text[0])
        json_object_set_new(draft->plan->facts, fact,
                            json_sprintf("%s%s", buffer_bytes(&draft->exports).data, text));
    return true;
}

static bool read_image(struct draft *draft, const json_t *definition, struct error *err)
{
    const char *image = "";

    if (!json_field_string(definition, "fromImage", &image, err))
        return false;
    if (json_is_object(json_object_get(definition, "fromImageRegistry")))
        return error_set(err, ERROR_UNSUPPORTED,
                         "a registry's credentials are not supported by cellblock in a template: "
                         "put them in the profile's \"registries\"");
    if (image[0] && strcmp(image, STOCK_IMAGE) != 0 && strcmp(image, STOCK_IMAGE ":latest") != 0) {
        json_object_set_new(draft->plan->wishes, "image", json_string(image));
        draft->is_on_host = false;
    }
    return true;
}

bool template_plan_read(struct template_plan *plan, const json_t *definition,
                        struct template_base base, struct error *err)
{
    CLEANUP(draft_clear)
    struct draft draft = {.plan = plan,
                          .takes_packages = !base.is_snapshot,
                          .is_on_host = !base.has_image,
                          .is_root = json_is_true(json_object_get(base.facts, "root")),
                          .workdir = alloc_string(text_of(base.facts, "workdir"))};
    json_t *steps = NULL;

    plan->wishes = json_object();
    plan->env = json_object();
    plan->facts = json_is_object(base.facts) ? json_copy(base.facts) : json_object();
    if (!read_image(&draft, definition, err) || !json_field_array(definition, "steps", &steps, err))
        return false;
    if (json_array_size(steps) > TEMPLATE_MAX_STEPS)
        return error_set(err, ERROR_TOO_LARGE, "a template has at most %d steps",
                         TEMPLATE_MAX_STEPS);
    while (draft.number < json_array_size(steps)) {
        if (!read_step(&draft, json_array_get(steps, draft.number++), err))
            return error_wrap(err, "step %zu", draft.number);
    }
    json_object_update_new(plan->facts,
                           json_pack("{sb ss*}", "root", draft.is_root, "workdir", draft.workdir));
    return keep_command(&draft, definition, "startCmd", "start", err) &&
           keep_command(&draft, definition, "readyCmd", "ready", err);
}

void template_plan_clear(struct template_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->steps[i].title);
        free(plan->steps[i].cwd);
        string_list_clear(&plan->steps[i].argv);
    }
    free(plan->steps);
    json_decref(plan->wishes);
    json_decref(plan->env);
    json_decref(plan->facts);
    *plan = (struct template_plan){0};
}

json_t *template_facts(const struct record *snapshot)
{
    return json_object_get(json_object_get(snapshot->settings, "metadata"), TEMPLATE_FACTS);
}
