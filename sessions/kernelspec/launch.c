#include "sessions/kernelspec/launch.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/json_field.h"
#include "protocol/ipc/jail_gpus.h"
#include "sessions/kernelspec/image.h"
#include "sessions/kernelspec/installation.h"
#include "sessions/kernelspec/interpreter.h"

/* Leaves room in init's packet for the connection file. */
#define MAX_REQUEST_BYTES (96 * KIB)

#define OWN_HOSTS "localhost,127.0.0.1,::1,127.0.1.1,cellblock"

static const char *const base_variables[] = {
    "PATH=" JAIL_HOME "/.local/bin:" JAIL_PROGRAMS ":/usr/local/bin:/usr/bin:/bin",
    "HOME=" JAIL_HOME,
    "USER=" JAIL_USER,
    "LOGNAME=" JAIL_USER,
    "SHELL=/bin/bash",
    "LANG=C.UTF-8",
    /* These would otherwise litter the workspace. */
    "IPYTHONDIR=/tmp/.ipython",
    "MPLCONFIGDIR=/tmp/.matplotlib",
    /* Even with no network, so that a refusal can say which host to allow. */
    "http_proxy=" EGRESS_PROXY_URL,
    "https_proxy=" EGRESS_PROXY_URL,
    "no_proxy=" OWN_HOSTS,
    "HTTP_PROXY=" EGRESS_PROXY_URL,
    "HTTPS_PROXY=" EGRESS_PROXY_URL,
    "NO_PROXY=" OWN_HOSTS,
    "NODE_USE_ENV_PROXY=1",
    /* The installation is read-only, so pip can break nothing and falls back on the workspace. */
    "PIP_BREAK_SYSTEM_PACKAGES=1",
    "PIP_DISABLE_PIP_VERSION_CHECK=1",
    "PIP_NO_CACHE_DIR=1",
};

static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",    "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS", "RAYON_NUM_THREADS",   "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",   "JULIA_CPU_THREADS",   "GOMAXPROCS",
};

static void keep_on_path(struct string_list *env, const char *name, const char *directory)
{
    const char *path = string_list_variable(env, name);

    if (path && strstr(path, directory))
        return;

    AUTO_FREE char *longer = path && path[0] ? alloc_format("%s:%s", path, directory) : NULL;
    string_list_set_variable(env, name, longer ? longer : directory);
}

/* Whoever sets these does not mean to lose the workspace's packages, or the GPUs' driver. */
static void keep_own_paths(const struct profile *profile, struct string_list *env)
{
    keep_on_path(env, "PYTHONPATH", JAIL_PYTHON_SITE);
    if (profile->gpus.count > 0)
        keep_on_path(env, "LD_LIBRARY_PATH", JAIL_GPU_LIBRARIES);
}

/* An older Node ignores NODE_USE_ENV_PROXY. One that can reach nothing is spared the script. */
static void load_node_proxy(const struct profile *profile, struct string_list *env)
{
    const char *own = string_list_variable(env, "NODE_OPTIONS") ?: "";

    if (profile->network.ceiling.count == 0 || strstr(own, JAIL_NODE_PROXY))
        return;

    AUTO_FREE char *all = alloc_format("--require=" JAIL_NODE_PROXY "%s%s", own[0] ? " " : "", own);
    string_list_set_variable(env, "NODE_OPTIONS", all);
}

void launch_base_env(const struct profile *profile, struct string_list *env)
{
    for (size_t i = 0; i < ARRAY_LEN(base_variables); i++)
        string_list_add(env, base_variables[i]);
    string_list_merge_variables(env, &profile->env);
    if (!profile->packages.may_ask)
        string_list_set_variable(env, "CELLBLOCK_FIXED_PACKAGES", "1");
    keep_own_paths(profile, env);
    load_node_proxy(profile, env);
}

static void activate(const struct installation *installation, struct string_list *env)
{
    AUTO_BUFFER struct buffer path = {0};

    for (size_t i = 0; i < installation->path.count; i++)
        buffer_format(&path, "%s:", installation->path.items[i]);
    buffer_add(&path, string_list_variable(env, "PATH"));
    string_list_set_variable(env, "PATH", path.data);
    string_list_merge_variables(env, &installation->env);
}

void launch_plain_env(const struct profile *profile, struct string_list *env)
{
    launch_base_env(profile, env);
    activate(&(struct installation){.path = profile->activation.path}, env);
}

static void size_thread_pools(const struct limits *limits, struct string_list *env)
{
    long threads = MIN(lround(ceil(limits->cpus)), sysconf(_SC_NPROCESSORS_ONLN));
    AUTO_FREE char *value = alloc_format("%ld", threads);

    for (size_t i = 0; i < ARRAY_LEN(thread_variables); i++)
        string_list_set_variable(env, thread_variables[i], value);
}

/* Java finds a cgroup's limits only by way of mountinfo, which is empty in a jail. It would
 * size its heap to the host's memory. */
static void tell_java(const struct limits *limits, struct string_list *env)
{
    AUTO_FREE char *options = alloc_format(
        "-XX:+IgnoreUnrecognizedVMOptions -XX:MaxRAM=%" PRId64 "m -XX:ActiveProcessorCount=%s",
        limits->memory_mb, string_list_variable(env, "OMP_NUM_THREADS"));

    string_list_set_variable(env, "JAVA_TOOL_OPTIONS", options);
}

static void compose_env(const struct kernelspec *spec, const struct installation *installation,
                        const struct profile *profile, const struct limits *limits,
                        struct string_list *env)
{
    size_thread_pools(limits, env);
    tell_java(limits, env);
    launch_base_env(profile, env);
    activate(installation, env);
    kernelspec_apply_env(spec, env);
    keep_own_paths(profile, env);
    load_node_proxy(profile, env);
}

/* The variables that the kernel's program alone is to have, as a shell would assign them, or NULL.
 * The kernel's own cannot hold them, because commands have those too. */
static const char *start_variables(const struct kernelspec *spec, const char *program)
{
    /* R exits if a user's .Rprofile fails, so it is given ours, which then reads that one. */
    if (strcmp(program, "R") == 0)
        return "CELLBLOCK_R_PROFILE=\"${R_PROFILE_USER-}\" R_PROFILE_USER=" JAIL_START_DIR
               "/profile.R";

    /* Kernels on xeus are named xpython, xcpp, xr and so on; to any other program the library
     * does nothing. It was built for this host's C library, which an image may not have. */
    if (program[0] == 'x' && !spec->root)
        return "LD_PRELOAD=\"" JAIL_START_DIR "/libkeepmessages.so${LD_PRELOAD:+:$LD_PRELOAD}\"";
    return NULL;
}

static json_t *write_argv(const struct kernelspec *spec, const struct string_list *argv)
{
    const char *variables =
        start_variables(spec, basename(argv->items[interpreter_skip_env(argv)]));
    AUTO_STRINGS struct string_list words = {0};

    if (variables) {
        AUTO_FREE char *script = alloc_format("export %s; exec \"$0\" \"$@\"", variables);

        string_list_split(&words, "/bin/sh -c", ' ');
        string_list_add(&words, script);
    }
    string_list_extend(&words, argv);
    return string_list_to_json(&words);
}

/* A session's own packages come ahead of the installation's, and may bring their own Python. */
static void add_packages(struct installation *installation, const struct activation *activation,
                         const char *spec_name)
{
    AUTO_STRINGS struct string_list usual = installation->path;

    installation->path = (struct string_list){0};
    string_list_extend(&installation->path, &activation->path);
    string_list_extend(&installation->path, &usual);
    if (!activation->kernel || strcmp(activation->kernel, spec_name) != 0)
        return;

    AUTO_FREE char *python = alloc_format("%s/bin/python", activation->conda_prefix);
    alloc_replace(&installation->argv.items[0], python);
    string_list_clear(&installation->env);
    string_list_set_variable(&installation->env, "CONDA_PREFIX", activation->conda_prefix);
}

bool launch_plan(struct launch *launch, const struct kernelspec *spec,
                 const struct profile *profile, const struct limits *limits,
                 const struct string_list *own_env, const char *cwd, struct error *err)
{
    CLEANUP(installation_clear) struct installation installation = {0};
    AUTO_STRINGS struct string_list base_env = {0};
    AUTO_STRINGS struct string_list env = {0};

    launch_base_env(profile, &base_env);
    if (!(spec->root ? image_find_installation(spec, string_list_variable(&base_env, "PATH"),
                                               &installation, err)
                     : installation_find(spec->directory, &spec->argv, &installation, err)))
        return error_wrap(err, "kernelspec \"%s\"", spec->name);
    add_packages(&installation, &profile->activation, spec->name);
    jail_mounts_extend(&launch->mounts, &installation.mounts);
    launch->spec_name = alloc_string(spec->name);
    string_list_extend(&launch->own_env, own_env);

    compose_env(spec, &installation, profile, &profile->limits, &launch->common_env);
    compose_env(spec, &installation, profile, limits, &env);
    string_list_merge_variables(&env, own_env);
    keep_own_paths(profile, &env);

    launch->request = json_pack("{so so ss sb}", "argv", write_argv(spec, &installation.argv),
                                "env", string_list_to_json(&env), "cwd", cwd,
                                "interrupt_by_message", spec->interrupt_by_message);
    if (!launch->request)
        return error_set(err, ERROR_INVALID, "a path of kernel \"%s\" is not UTF-8", spec->name);
    if (json_dumpb(launch->request, NULL, 0, JSON_COMPACT) > MAX_REQUEST_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "the kernel's variables are over %zu bytes",
                         MAX_REQUEST_BYTES);
    }
    return true;
}

void launch_clear(struct launch *launch)
{
    json_decref(TAKE(launch->request));
    jail_mounts_clear(&launch->mounts);
    free(TAKE(launch->spec_name));
    string_list_clear(&launch->own_env);
    string_list_clear(&launch->common_env);
}

const char *launch_cwd(const struct launch *launch)
{
    return json_string_value(json_object_get(launch->request, "cwd"));
}

void launch_follow_limits(struct launch *launch, const struct limits *before,
                          const struct limits *after)
{
    AUTO_STRINGS struct string_list old = {0};
    AUTO_STRINGS struct string_list new = {0};
    const json_t *env = json_object_get(launch->request, "env");

    size_thread_pools(before, &old);
    tell_java(before, &old);
    size_thread_pools(after, &new);
    tell_java(after, &new);
    for (size_t i = 0; i < old.count; i++) {
        for (size_t j = 0; j < json_array_size(env); j++) {
            json_t *variable = json_array_get(env, j);

            if (strcmp(json_string_value(variable), old.items[i]) == 0 &&
                !string_list_has(&launch->own_env, old.items[i]))
                json_string_set(variable, new.items[i]);
        }
    }
}
