/* Provides "packages". kernel-shim/python/build_packages/ does the work, in the build's jail, in
 * two steps: it resolves the wishes, and, unless the cache has those versions, installs them. */

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/environment/provider.h"
#include "sessions/kernelspec/public.h"

/* An installation has its own path written all through it, so the build and the sessions see it at
 * the same one. The Python here and in cellblock_seed/packages.py knows it too. */
#define BUILD_HOME "/run/cellblock-packages"
#define INSTALLED BUILD_HOME "/env"

#define VERSION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+!="

enum {
    FRESH_S = 86400,
    MAX_VERSIONS = 2000, /* of each kind */
    MAX_WORD_BYTES = 128,
};

#define EACH_MODULE(X) X(__init__) X(__main__) X(conda) X(layer) X(preloads) X(tools) X(wishes)
#define DEFINE(name)                         \
    extern const char build_source_##name[]; \
    EMBED(build_source_##name, "kernel-shim/python/build_packages/" #name ".py");
#define LIST(name) {#name, build_source_##name},

EACH_MODULE(DEFINE)

static const struct {
    const char *name;
    const char *text;
} modules[] = {EACH_MODULE(LIST)};

/* The Python kernel that the packages are for. Starts as {0}. */
struct base {
    struct launch launch;
    const char *python;
};

static void base_clear(struct base *base)
{
    launch_clear(&base->launch);
}

static struct kernelspec *load_python_spec(const struct profile *profile, const char *kernel,
                                           struct error *err)
{
    AUTO_FREE char *name = catalog_resolve(profile, kernel, NULL, err);
    struct kernelspec *spec = name ? catalog_load(profile, name, err) : NULL;

    if (spec && catalog_speaks(spec, "python"))
        return spec;
    kernelspec_free(spec);
    return NULL;
}

/* An image with no kernel may still have a Python, for its commands. */
static bool find_plain_python(struct base *base, const struct profile *profile)
{
    static const char *const places[] = {"/opt/venv/bin/python3", "/opt/conda/bin/python3",
                                         "/usr/local/bin/python3", "/usr/bin/python3"};

    for (size_t i = 0; catalog_is_bare(profile) && i < ARRAY_LEN(places); i++) {
        AUTO_FREE char *found = image_resolve(profile->root, places[i]);

        if (!found)
            continue;
        base->python = places[i];
        base->launch.spec_name = alloc_string("python3");
        launch_base_env(profile, &base->launch.common_env);
        return true;
    }
    return false;
}

static bool find_base(struct base *base, const struct profile *profile, const char *kernel,
                      struct error *err)
{
    struct kernelspec *spec =
        load_python_spec(profile, kernel, err) ?: load_python_spec(profile, "python", err);

    base->python = "";
    if (!spec)
        return find_plain_python(base, profile) ||
               error_set(err, ERROR_INVALID, "the profile has no Python kernel to add them to");

    bool is_planned = launch_plan(&base->launch, spec, profile, &profile->limits,
                                  &(struct string_list){0}, JAIL_HOME, err);
    kernelspec_free(spec);
    if (!is_planned)
        return false;
    base->python =
        json_string_value(json_array_get(json_object_get(base->launch.request, "argv"), 0));
    return bytes_starts_with(bytes_of(basename(base->python)), "python") ||
           error_set(err, ERROR_INVALID, "the command of kernel \"%s\" does not start with python",
                     base->launch.spec_name);
}

/* Changes whenever a package is added to the kernel's installation, or leaves it. */
static json_t *stamp_installation(const struct profile *profile, const char *python)
{
    AUTO_FREE char *prefix = path_resolve(python, "../..");
    AUTO_FREE char *pattern =
        alloc_format("%s%s/lib*/python3*/*-packages", profile->root ?: "", prefix);
    CLEANUP(globfree) glob_t found = {0};
    json_t *stamp = json_array();
    struct stat info;

    /* An image from the cache never changes, and its paths are hostile. */
    if (!profile->base)
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (stat(found.gl_pathv[i], &info) == 0)
            json_array_append_new(stamp, json_pack("[I I]", (json_int_t)info.st_mtim.tv_sec,
                                                   (json_int_t)info.st_mtim.tv_nsec));
    }
    return stamp;
}

/* As "python3.12". A layer's compiled code suits no other. */
static json_t *name_interpreter(const struct profile *profile, const char *python)
{
    AUTO_FREE char *real = profile->root ? NULL : realpath(python, NULL);

    return json_lossy_string(basename(real ?: python));
}

static json_t *pin_all(json_t *versions, const char *sign)
{
    json_t *pins = json_array();
    const char *name;
    json_t *version;

    json_object_foreach (versions, name, version)
        json_array_append_new(pins, json_sprintf("%s%s%s", name, sign, json_string_value(version)));
    return pins;
}

static bool refuse(const struct provision *asked, struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN,
                     "the profile \"%s\" does not let a session ask for any (allow_packages)",
                     asked->profile->name);
}

static bool list_wishes(const struct provision *asked, json_t *wishes, bool *is_shared,
                        struct error *err)
{
    const struct package_policy *policy = &asked->profile->packages;
    AUTO_JSON json_t *own = NULL;

    if (asked->recorded) {
        json_array_append_new(
            wishes,
            json_pack("{so so}", "pip", pin_all(json_object_get(asked->recorded, "pip"), "=="),
                      "conda", pin_all(json_object_get(asked->recorded, "conda"), "=")));
        return policy->may_ask || json_array_size(policy->wishes) > 0 || refuse(asked, err);
    }
    if (!package_wish_read(asked->wish, &own, err))
        return false;
    json_array_extend(wishes, policy->wishes);

    /* A script's block only describes it, and its imports say so if anything is missing. */
    if (!policy->may_ask)
        json_object_del(own, "script");
    *is_shared = json_object_size(own) == 0;
    if (*is_shared)
        return true;
    json_array_append(wishes, own);
    return policy->may_ask || refuse(asked, err);
}

static bool plan(const struct provision *asked, struct recipe *recipe, struct error *err)
{
    const struct profile *profile = asked->profile;
    const char *recorded_kernel = json_string_value(json_object_get(asked->recorded, "kernel"));
    AUTO_JSON json_t *wishes = json_array();
    CLEANUP(base_clear) struct base base = {0};

    if (!list_wishes(asked, wishes, &recipe->is_shared, err))
        return false;
    if (json_array_size(wishes) == 0)
        return true;
    if (!find_base(&base, profile, recorded_kernel ?: asked->kernel, err))
        return false;
    recipe->is_on_demand =
        !recipe->is_shared && (!asked->recorded || json_array_size(profile->packages.wishes) == 0);
    recipe->fresh_s = asked->recorded ? 0 : FRESH_S;
    recipe->json = json_pack("{sO s{ss ss so so* so so so so so}}", "wishes", wishes, "setting",
                             "kernel", base.launch.spec_name, "python", base.python, "interpreter",
                             name_interpreter(profile, base.python), "root",
                             profile->root ? json_lossy_string(profile->root) : NULL, "stamp",
                             stamp_installation(profile, base.python), "env",
                             string_list_to_json(&profile->env), "preload",
                             string_list_to_json(&profile->preload), "indexes",
                             string_list_to_json(&profile->packages.indexes), "channels",
                             string_list_to_json(&profile->packages.channels));
    return recipe->json || error_set(err, ERROR_INVALID, "a setting of the profile is not UTF-8");
}

static const char *setting_of(const struct build *build, const char *key)
{
    return json_string_value(json_object_get(json_object_get(build->recipe, "setting"), key));
}

/* Beside the default kernel, or else on PATH. One that is missing is left out of `tools`. */
static void add_tool(const char *name, json_t *tools, struct jail_mounts *mounts)
{
    AUTO_FREE char *bundle = layout_helper("kernel-env");
    AUTO_FREE char *bundled = alloc_format("%s/bin/%s", bundle ?: "", name);
    AUTO_FREE char *found =
        bundle && access(bundled, X_OK) == 0 ? alloc_string(bundled) : layout_find_on_path(name);
    AUTO_FREE char *program = found ? realpath(found, NULL) : NULL;

    if (!program)
        return;
    json_object_set_new(tools, name, json_lossy_string(program));
    prefix_mount_program(mounts, program);
}

static bool write_text(const char *directory, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = path_resolve(directory, name);

    return file_replace(path, bytes_of(text), 0644, err);
}

static bool write_program(const struct build *build, json_t *tools, struct error *err)
{
    AUTO_FREE char *package = path_resolve(build->directory, "build_packages");
    AUTO_JSON json_t *json = json_copy(build->recipe);

    json_object_set(json, "tools", tools);

    AUTO_FREE char *text = json_to_text(json);
    bool is_written = file_make_directories(package, 0755, err) &&
                      write_text(build->directory, "recipe.json", text, err);

    for (size_t i = 0; is_written && i < ARRAY_LEN(modules); i++) {
        AUTO_FREE char *name = alloc_format("%s.py", modules[i].name);

        is_written = write_text(package, name, modules[i].text, err);
    }
    return is_written;
}

static void run_step(struct build *build, const char *step,
                     void (*done)(struct build *build, struct bytes output))
{
    AUTO_STRINGS struct string_list argv = {0};

    string_list_add(&argv, setting_of(build, "python"));
    string_list_split(&argv, "-m build_packages", ' ');
    string_list_add(&argv, step);
    build_run(build, &argv, build->state, done);
}

static bool is_plain(const char *word)
{
    return word && word[0] && word[0] != '-' && strlen(word) <= MAX_WORD_BYTES &&
           !word[strspn(word, VERSION_CHARACTERS)];
}

static bool are_versions(json_t *versions)
{
    const char *name;
    json_t *version;

    json_object_foreach (versions, name, version) {
        if (!is_plain(name) || !is_plain(json_string_value(version)))
            return false;
    }
    return json_is_object(versions) && json_object_size(versions) <= MAX_VERSIONS;
}

/* Packages' code may have written the report, so only what is known and plain is taken from it. */
static json_t *read_facts(const struct build *build, struct bytes output, struct error *err)
{
    AUTO_JSON json_t *report = json_parse_object(output, err);
    json_t *pip = json_object_get(report, "pip");
    json_t *conda = json_object_get(report, "conda");
    json_t *inherited = json_object_get(report, "inherited");
    const char *python = json_string_value(json_object_get(report, "python"));
    json_int_t kept = json_integer_value(json_object_get(report, "preloads"));
    json_t *preload = json_array();

    for (size_t i = 0; i < build->profile->preload.count && (json_int_t)i < kept; i++)
        json_array_append_new(preload, json_string(build->profile->preload.items[i]));
    if (is_plain(python) && are_versions(pip) && are_versions(conda) && are_versions(inherited))
        return json_pack("{ss ss ss sO sO sO so}", "kernel", setting_of(build, "kernel"),
                         "interpreter", setting_of(build, "interpreter"), "python", python, "pip",
                         pip, "conda", conda, "inherited", inherited, "preload", preload);
    json_decref(preload);
    error_set(err, ERROR_INVALID, "the build's list of versions is malformed");
    return NULL;
}

static void on_installed(struct build *build, struct bytes output)
{
    struct error err;
    AUTO_JSON json_t *facts = read_facts(build, output, &err);

    if (facts)
        build_succeed(build, "env", facts);
    else
        build_fail(build, &err);
}

static void on_resolved(struct build *build, struct bytes output)
{
    struct error err;
    AUTO_JSON json_t *facts = read_facts(build, output, &err);

    if (!facts) {
        build_fail(build, &err);
        return;
    }

    AUTO_JSON json_t *identity =
        json_pack("[O O]", json_object_get(build->recipe, "setting"), facts);
    if (!build_resolved(build, identity))
        run_step(build, "install", on_installed);
}

static void start(struct build *build)
{
    const struct profile *profile = build->profile;
    CLEANUP(base_clear) struct base base = {0};
    AUTO_JSON json_t *tools = json_object();
    struct jail_mounts *mounts = &base.launch.mounts;
    struct build_jail jail = {profile->root, BUILD_HOME,
                              mounts,        &profile->packages.hosts,
                              false,         profile->packages.logins};
    struct error err;

    build->state = alloc_zeroed(sizeof(struct string_list));
    build_progress(build, "Resolving packages");

    bool has_base = find_base(&base, profile, setting_of(build, "kernel"), &err);
    add_tool("uv", tools, mounts);
    add_tool("micromamba", tools, mounts);
    if (!has_base || !write_program(build, tools, &err) || !build_open_jail(build, &jail, &err)) {
        build_fail(build, &err);
        return;
    }
    string_list_extend(build->state, &base.launch.common_env);
    run_step(build, "resolve", on_resolved);
}

static void stop(struct build *build)
{
    string_list_clear(build->state);
    free(build->state);
}

static bool check_interpreter(const struct profile *profile, json_t *facts, struct error *err)
{
    CLEANUP(base_clear) struct base base = {0};

    if (!find_base(&base, profile, json_string_value(json_object_get(facts, "kernel")), err))
        return false;

    AUTO_JSON json_t *present = name_interpreter(profile, base.python);
    return json_equal(present, json_object_get(facts, "interpreter")) ||
           error_set(err, ERROR_CONFLICT, "its packages were built for another Python");
}

static void keep_preloads(struct profile *derived, json_t *facts)
{
    AUTO_STRINGS struct string_list untouched = {0};
    AUTO_STRINGS struct string_list wanted = derived->preload;

    json_field_strings(facts, "preload", &untouched, &(struct error){0});
    derived->preload = (struct string_list){0};
    for (size_t i = 0; i < wanted.count; i++) {
        if (string_list_has(&untouched, wanted.items[i]))
            string_list_add(&derived->preload, wanted.items[i]);
    }
}

/* A template can enter any session, so it must never run these packages' code. It does not: it is
 * given no mount of a profile's, and a kernel takes them up only once it is in its own jail. */
static bool apply(struct profile *derived, const char *directory, json_t *facts, struct error *err)
{
    json_t *conda = json_object_get(facts, "conda");
    bool has_own_python = json_object_get(conda, "python") != NULL;
    struct activation *activation = &derived->activation;

    if (!has_own_python && !check_interpreter(derived, facts, err))
        return false;
    jail_mounts_add(&derived->mounts, JAIL_MOUNT_PREFIX, directory, INSTALLED);
    keep_preloads(derived, facts);
    if (!has_own_python)
        string_list_add(&activation->path, INSTALLED "/venv/bin");
    if (json_object_size(conda) > 0)
        string_list_add(&activation->path, INSTALLED "/conda/bin");
    if (has_own_python) {
        activation->kernel = alloc_string(json_string_value(json_object_get(facts, "kernel")));
        activation->conda_prefix = INSTALLED "/conda";
    }
    return true;
}

static json_t *describe(json_t *facts)
{
    json_t *model = json_copy(facts);

    json_object_del(model, "kernel");
    json_object_del(model, "interpreter");
    json_object_del(model, "preload");
    return model;
}

const struct provider packages_provider = {"packages", plan, start, stop, apply, describe};
