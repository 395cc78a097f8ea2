#include "sessions/policy/profile.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/jupyter/kernelspec.h"
#include "sessions/policy/home.h"
#include "sessions/policy/host_ceilings.h"
#include "sessions/policy/isolation_policy.h"

#define LONGEST_TIMEOUT_S (30 * 86400)

#define DEFAULT_PRELOAD "numpy numpy.random pandas matplotlib.pyplot"
#define MODULE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

enum {
    DEFAULT_POOL = 2,
    MAX_POOL = 1000,
};

static const struct limits default_limits = {
    .memory_mb = 2048,
    .cpus = 2,
    .pids = 256,
    .disk_mb = 5120,
    .timeout_s = 300,
    .output_bytes = 10000000,
    .message_bytes = 128 * MIB,
    .idle_s = 3600,
};

static const struct limits strict_limits = {
    .memory_mb = 512,
    .cpus = 0.5,
    .pids = 100,
    .disk_mb = 512,
    .timeout_s = 60,
    .output_bytes = 10000000,
    .message_bytes = 16 * MIB,
    .idle_s = 300,
};

static const struct limits build_limits = {
    .memory_mb = 2048,
    .cpus = 2,
    .pids = 512,
    .disk_mb = 20480,
    .timeout_s = 1800,
    .output_bytes = 10000000,
    .message_bytes = 16 * MIB,
    .idle_s = 86400,
};

struct profile *profile_retain(struct profile *profile)
{
    profile->references++;
    return profile;
}

/* What a derived profile only borrows. */
static void clear_settings(struct profile *profile)
{
    free(profile->name);
    string_list_clear(&profile->kernels);
    string_list_clear(&profile->devices);
    gpu_policy_clear(&profile->gpus);
    guest_plan_clear(&profile->guest);
    network_policy_clear(&profile->network);
    secret_policy_clear(&profile->secrets);
    package_policy_clear(&profile->packages);
    image_policy_clear(&profile->images);
}

void profile_release(struct profile *profile)
{
    while (profile && --profile->references == 0) {
        struct profile *base = profile->base;

        if (!base)
            clear_settings(profile);
        jail_mounts_clear(&profile->mounts);
        string_list_clear(&profile->env);
        free(profile->root);
        string_list_clear(&profile->preload);
        json_decref(profile->environment);
        string_list_clear(&profile->activation.path);
        free(profile->activation.kernel);
        free(profile);
        profile = base;
    }
}

static bool add_mount(struct profile *profile, const char *text, const char *base,
                      struct error *err)
{
    AUTO_FREE char *host = alloc_string(text);
    enum jail_mount_kind kind = bytes_ends_with(bytes_of(host), ":ro")    ? JAIL_MOUNT_READ_ONLY
                                : bytes_ends_with(bytes_of(host), ":cow") ? JAIL_MOUNT_COW
                                                                          : JAIL_MOUNT_READ_WRITE;

    if (kind != JAIL_MOUNT_READ_WRITE || bytes_ends_with(bytes_of(host), ":rw"))
        *strrchr(host, ':') = '\0';

    char *colon = strrchr(host, ':');
    if (!colon || colon == host || (colon[1] != '/' && home_skip_tilde(colon + 1) == colon + 1))
        return error_set(err, ERROR_INVALID,
                         "expected HOST:JAIL[:ro|rw|cow], with JAIL absolute or beneath ~");
    *colon = '\0';

    AUTO_FREE char *jail = home_resolve(colon + 1);
    AUTO_FREE char *named = path_resolve(base, host);
    AUTO_FREE char *real = realpath(named, NULL);

    if (!real)
        return error_errno(err, "%s", named);
    if (strcmp(jail, "/") == 0)
        return error_set(err, ERROR_INVALID, "nothing can be mounted over the jail's root");
    if (kind == JAIL_MOUNT_COW && !file_is_directory(real))
        return error_set(err, ERROR_INVALID, "only a folder can be shared as cow");
    jail_mounts_add(&profile->mounts, kind, real, jail);
    return true;
}

bool profile_add_mount(struct profile *profile, const char *text, const char *base,
                       struct error *err)
{
    return add_mount(profile, text, base, err) || error_wrap(err, "mount \"%s\"", text);
}

void profile_list_secret_files(const struct profile *profile, const char *config_file,
                               struct string_list *files)
{
    string_list_extend(files, &profile->secrets.files);
    if (config_file && (profile->secrets.is_in_config || profile->packages.logins ||
                        profile->network.has_upstream_login))
        string_list_add(files, config_file);
}

bool profile_has_views(const struct profile *profile)
{
    for (size_t i = 0; i < profile->mounts.count; i++) {
        if (profile->mounts.items[i].kind == JAIL_MOUNT_COW)
            return true;
    }
    return false;
}

/* The part of `path` below the mount's own directory, or NULL. */
static char *within_mount(const struct jail_mount *mount, const char *path)
{
    AUTO_FREE char *named = path_resolve(mount->host, path);
    AUTO_FREE char *real = realpath(named, NULL);
    const char *rest = real && file_is_directory(real) ? path_beneath(mount->host, real) : NULL;

    if (!rest && path[0] == '/')
        rest = path_beneath(mount->jail, named);
    return alloc_string(rest);
}

char *profile_locate(const struct profile *profile, const char *path)
{
    char *best = NULL;
    size_t best_rest_len = SIZE_MAX;

    /* Where mounts nest, the innermost one decides. */
    for (size_t i = 0; i < profile->mounts.count; i++) {
        AUTO_FREE char *rest = within_mount(&profile->mounts.items[i], path);

        if (rest && strlen(rest) < best_rest_len) {
            free(best);
            best = alloc_format("%s%s", profile->mounts.items[i].jail, rest);
            best_rest_len = strlen(rest);
        }
    }
    return best;
}

static struct profile *add_profile(struct profiles *profiles, const char *name)
{
    struct profile *profile = alloc_zeroed(sizeof(*profile));

    profile->references = 1;
    profile->name = alloc_string(name);
    profiles->items = alloc_resize(profiles->items, profiles->count + 1, sizeof(struct profile *));
    profiles->items[profiles->count++] = profile;
    return profile;
}

static void begin_as_default(struct profile *profile, const char *state_dir)
{
    profile->limits = profile->ceilings = default_limits;
    host_ceilings_raise(&profile->ceilings, state_dir);
    profile->ceilings.timeout_s = LONGEST_TIMEOUT_S;
    profile->allows_fork = true;
    profile->allows_root = true;
    profile->packages.may_ask = true;
}

static void begin_as_strict(struct profile *profile)
{
    profile->limits = profile->ceilings = strict_limits;
    profile->jupyter_timeout_s = strict_limits.timeout_s;
}

static bool read_limits(struct profile *profile, const json_t *json, struct error *err)
{
    json_t *limits = NULL;
    json_t *ceilings = NULL;

    if (!json_field_object(json, "limits", &limits, err) ||
        !json_field_object(json, "ceilings", &ceilings, err))
        return false;
    if (!limits_read(&profile->limits, limits, err))
        return error_wrap(err, "\"limits\"");

    /* An operator who sets a limit means it, unless a ceiling says otherwise. */
    limits_copy_named(&profile->ceilings, &profile->limits, limits);
    if (!limits_read(&profile->ceilings, ceilings, err))
        return error_wrap(err, "\"ceilings\"");
    return limits_check(&profile->limits, &profile->ceilings, err) || error_wrap(err, "\"limits\"");
}

static bool read_builds(struct profile *profile, json_t *json, const char *base, struct error *err)
{
    json_t *limits = NULL;

    profile->build_limits = build_limits;
    if (!package_policy_read(&profile->packages, json, err) ||
        !image_policy_read(&profile->images, json, base, err) ||
        !json_field_object(json, "build_limits", &limits, err))
        return false;
    return limits_read(&profile->build_limits, limits, err) || error_wrap(err, "\"build_limits\"");
}

static bool read_root(struct profile *profile, const json_t *json, const char *base,
                      struct error *err)
{
    const char *root = NULL;

    if (!json_field_string(json, "root", &root, err))
        return false;
    if (!root)
        return true;

    AUTO_FREE char *named = path_resolve(base, root);
    profile->root = realpath(named, NULL);
    if (!profile->root)
        return error_errno(err, "\"root\": %s", named);
    return (file_is_directory(profile->root) && strcmp(profile->root, "/") != 0) ||
           error_set(err, ERROR_INVALID, "\"root\": %s is not the directory of an image", named);
}

static bool read_devices(struct profile *profile, const json_t *json, struct error *err)
{
    if (!json_field_strings(json, "devices", &profile->devices, err))
        return false;
    for (size_t i = 0; i < profile->devices.count; i++) {
        const char *path = profile->devices.items[i];
        AUTO_FREE char *normal = path_resolve("/", path);
        struct stat info;

        if (strcmp(normal, path) != 0 || !path_beneath("/dev", path) || stat(path, &info) < 0 ||
            !(S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode)))
            return error_set(err, ERROR_INVALID, "\"devices\": %s is not a device under /dev",
                             path);
    }
    return true;
}

static bool read_kernels(struct profile *profile, const json_t *json, struct error *err)
{
    if (!json_field_strings(json, "kernels", &profile->kernels, err))
        return false;
    if (json_is_array(json_object_get(json, "kernels")) && profile->kernels.count == 0)
        return error_set(err, ERROR_INVALID, "\"kernels\" is empty; to offer all, leave it out");
    for (size_t i = 0; i < profile->kernels.count; i++) {
        if (!kernelspec_name_is_valid(profile->kernels.items[i]))
            return error_set(err, ERROR_INVALID, "\"kernels\": \"%s\" is not a kernelspec's name",
                             profile->kernels.items[i]);
    }
    return true;
}

static bool read_starts(struct profile *profile, const json_t *json, struct error *err)
{
    profile->is_warm = true;
    if (!json_field_bool(json, "fork", &profile->allows_fork, err) ||
        !json_field_bool(json, "allow_root", &profile->allows_root, err) ||
        !json_field_bool(json, "warm", &profile->is_warm, err) ||
        !json_field_strings(json, "preload", &profile->preload, err))
        return false;
    if (!json_is_array(json_object_get(json, "preload")))
        string_list_split(&profile->preload, DEFAULT_PRELOAD, ' ');
    for (size_t i = 0; i < profile->preload.count; i++) {
        const char *name = profile->preload.items[i];

        if (!name[0] || name[strspn(name, MODULE_CHARACTERS)])
            return error_set(err, ERROR_INVALID, "\"preload\": \"%s\" is not a module's name",
                             name);
    }
    profile->pool = profile->is_warm && profile->gpus.count == 0 ? DEFAULT_POOL : 0;
    if (!json_field_integer(json, "pool", 0, MAX_POOL, &profile->pool, err))
        return false;
    profile->ready_jails = profile->pool < DEFAULT_POOL ? profile->pool : DEFAULT_POOL;
    return json_field_integer(json, "ready_jails", 0, MAX_POOL, &profile->ready_jails, err) &&
           (profile->gpus.count == 0 || profile->pool + profile->ready_jails == 0 ||
            error_set(err, ERROR_INVALID,
                      "\"pool\" and \"ready_jails\" must be 0, or spares would hold the GPUs"));
}

/* A guest has a pool, but no template can fork into it. */
static bool read_isolation(struct profile *profile, const json_t *json, const char *base,
                           struct error *err)
{
    static const char *const unmet[] = {"warm", "allow_root"};

    if (!isolation_policy_read(&profile->guest, json, base, err))
        return false;
    if (profile->guest.kind == ISOLATION_JAIL)
        return true;
    profile->is_warm = profile->allows_root = false;
    for (size_t i = 0; i < ARRAY_LEN(unmet); i++) {
        if (json_is_true(json_object_get(json, unmet[i])))
            return error_set(err, ERROR_INVALID, "\"%s\" needs \"isolation\": \"jail\"", unmet[i]);
    }
    return (profile->devices.count == 0 && profile->gpus.count == 0) ||
           error_set(err, ERROR_INVALID, "\"devices\" and \"gpus\" need \"isolation\": \"jail\"");
}

static bool read_profile(struct profile *profile, json_t *json, const char *base,
                         const char *state_dir, struct error *err)
{
    static const char *const keys[] = {
        "extends",        "limits",       "ceilings", "jupyter_timeout_s",
        "mounts",         "env",          "network",  "root",
        "devices",        "gpus",         "fork",     "warm",
        "preload",        "ready_jails",  "pool",     "packages",
        "allow_packages", "image",        "images",   "registries",
        "indexes",        "build_limits", "kernels",  "secrets",
        "allow_root",     "isolation",    "vm",       NULL};
    const char *extends = strcmp(profile->name, "strict") == 0 ? "strict" : "default";
    AUTO_STRINGS struct string_list mounts = {0};
    json_t *network = NULL;
    json_t *secrets = NULL;

    if (!json_field_only(json, keys, err) || !json_field_string(json, "extends", &extends, err))
        return false;
    if (strcmp(extends, "strict") == 0)
        begin_as_strict(profile);
    else if (strcmp(extends, "default") == 0)
        begin_as_default(profile, state_dir);
    else
        return error_set(err, ERROR_INVALID, "\"extends\" must be \"default\" or \"strict\"");

    if (!read_limits(profile, json, err) ||
        !json_field_number(json, "jupyter_timeout_s", 0, LONGEST_TIMEOUT_S,
                           &profile->jupyter_timeout_s, err) ||
        !json_field_variables(json, "env", &profile->env, err) ||
        !json_field_object(json, "network", &network, err) ||
        !network_policy_read(&profile->network, network, base, err) ||
        !json_field_object(json, "secrets", &secrets, err) ||
        !secret_policy_read(&profile->secrets, secrets, base, err) ||
        !read_root(profile, json, base, err) || !read_devices(profile, json, err) ||
        !gpu_policy_read(&profile->gpus, json_object_get(json, "gpus"), base, &profile->env, err) ||
        !read_builds(profile, json, base, err) || !read_starts(profile, json, err) ||
        !read_isolation(profile, json, base, err) || !read_kernels(profile, json, err) ||
        !json_field_strings(json, "mounts", &mounts, err))
        return false;
    for (size_t i = 0; i < mounts.count; i++) {
        if (!profile_add_mount(profile, mounts.items[i], base, err))
            return false;
    }
    return true;
}

bool profiles_read(struct profiles *profiles, json_t *json, const char *base, struct error *err)
{
    AUTO_JSON json_t *all = json_pack("{s{} s{}}", "default", "strict");
    const char *name;
    json_t *entry;

    json_object_update(all, json);
    json_object_foreach (all, name, entry) {
        if (!kernelspec_name_is_valid(name))
            error_set(err, ERROR_INVALID, "a name has only letters, digits, '.', '_' and '-'");
        else if (!json_is_object(entry))
            error_set(err, ERROR_INVALID, "expected an object");
        else if (read_profile(add_profile(profiles, name), entry, base, profiles->state_dir ?: base,
                              err))
            continue;
        return error_wrap(err, "profile \"%s\"", name);
    }
    return true;
}

void profiles_clear(struct profiles *profiles)
{
    for (size_t i = 0; i < profiles->count; i++)
        profile_release(profiles->items[i]);
    free(profiles->items);
    *profiles = (struct profiles){0};
}

struct profile *profiles_find(const struct profiles *profiles, const char *name, struct error *err)
{
    for (size_t i = 0; i < profiles->count; i++) {
        if (strcmp(profiles->items[i]->name, name) == 0)
            return profiles->items[i];
    }
    error_set(err, ERROR_INVALID, "there is no profile \"%s\"", name);
    return NULL;
}
