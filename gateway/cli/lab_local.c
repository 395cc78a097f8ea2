#include "gateway/cli/lab_local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

#include "gateway/cli/folder_backup.h"
#include "gateway/cli/image_flag.h"
#include "gateway/cli/lab_folder.h"
#include "gateway/cli/lab_process.h"
#include "gateway/cli/package_flags.h"
#include "gateway/cli/serve.h"
#include "gateway/server/local_state.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/watch.h"

/* The jails' home, which they share so that what one installs reaches all. */
#define WORKSPACE "home"

struct lab {
    const struct lab_options *options;
    char *folder;
    char *python;
    struct config *usual; /* as other commands read it */
    char *own_dir;
    char *cache_dir;
    int own_lock;

    char *backup_dir; /* see local_state.h */
    int backup_lock;
    struct folder_backup backup;

    struct runtime *runtime;
    struct lab_process process;
    struct watch *exit;
};

static void lab_clear(struct lab *lab)
{
    free(lab->folder);
    free(lab->python);
    config_free(lab->usual);
    free(lab->own_dir);
    free(lab->cache_dir);
    free(lab->backup_dir);
    fd_close(&lab->own_lock);
    fd_close(&lab->backup_lock);
}

static bool amend(struct config *config, void *context, struct error *err)
{
    const struct lab *lab = context;
    const struct lab_options *options = lab->options;
    AUTO_JSON json_t *wish = package_flags_read(&options->with, err);

    string_list_add(&config->secrets, lab->usual->manager.state_dir);
    config->manager.limiter.accepts_soft = true; /* `doctor` tells of that */
    config->manager.cache_dir = lab->cache_dir;
    for (size_t i = 0; wish && i < config->profiles.count; i++) {
        struct profile *profile = config->profiles.items[i];

        profile->pool = profile->ready_jails = 0; /* a named workspace rules out both */
        if (!package_policy_add(&profile->packages, wish, err))
            return false;
    }
    return wish && image_flag_apply(config, options->image, err) &&
           limit_flags_apply(&options->limits, config, options->profile ?: "default", err) &&
           lab_folder_mount(config, lab->folder, err);
}

/* Returns a descriptor that holds the lock. */
static int lock_directory(const char *directory, const char *name, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", directory, name);

    if (!file_make_directories(directory, 0700, err))
        return -1;

    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd_take(&fd);
    error_errno(err, "lock %s", path);
    return -1;
}

static bool back_up(struct lab *lab, struct error *err)
{
    if (lab->options->skips_backup)
        return true;
    lab->backup_dir = local_state_choose(lab->usual, NULL);
    lab->backup_lock = lock_directory(lab->backup_dir, "lock", err);
    lab->backup.is_for_person = true;
    return lab->backup_lock >= 0 &&
           folder_backup_begin(&lab->backup, lab->runtime, lab->backup_dir,
                               &(struct shared_folder){.path = lab->folder}, err);
}

static json_t *list_writable(const struct profiles *profiles)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < profiles->count; i++) {
        const struct jail_mounts *mounts = &profiles->items[i]->mounts;

        for (size_t j = 0; j < mounts->count; j++) {
            if (mounts->items[j].kind == JAIL_MOUNT_READ_WRITE)
                json_array_append_new(paths, json_lossy_string(mounts->items[j].host));
        }
    }
    return paths;
}

static void on_lab_exit(void *context)
{
    struct lab *lab = context;

    watch_pause(lab->exit);
    runtime_stop(lab->runtime);
}

static bool on_open(struct runtime *runtime, const char *address, const char *token, void *context,
                    struct error *err)
{
    struct lab *lab = context;
    AUTO_JSON json_t *plan =
        lab_plan_new(lab->options, lab->usual->manager.state_dir, lab->own_dir, lab->folder, err);

    lab->runtime = runtime;
    runtime_on_hangup(runtime, runtime_stop, runtime);
    if (!plan || !back_up(lab, err))
        return false;
    json_object_update_new(plan, json_pack("{ss ss ss so}", "url", address, "token", token,
                                           "folder", lab_folder_name(lab->folder), "writable",
                                           list_writable(&runtime->config->profiles)));
    lab_plan_set_variable(plan, "KERNEL_WORKSPACE", WORKSPACE);
    if (!lab_process_start(&lab->process, lab->python, plan, err))
        return false;
    lab->exit = watch_readable(runtime->loop, lab->process.pidfd, on_lab_exit, lab);
    return true;
}

static void on_close(void *context)
{
    struct lab *lab = context;

    watch_free(TAKE(lab->exit));
}

/* This gateway is JupyterLab's alone, whatever the config says of serving. */
static json_t *list_overrides(const struct lab *lab)
{
    static const char *const unset[] = {
        "base_url",    "tls",  "token", "tokens", "allow_anonymous", "allow_origins",
        "allow_hosts", "node", "peers", "audit",  "keep_sessions"};
    json_t *overrides =
        json_pack("{ss so ss}", "listen", "127.0.0.1:0", "state_dir",
                  json_lossy_string(lab->own_dir), "log_level", lab->usual->log_level ?: "warning");

    for (size_t i = 0; i < ARRAY_LEN(unset); i++)
        json_object_set_new(overrides, unset[i], json_null());
    return overrides;
}

static bool find_folder(struct lab *lab, const char *directory, struct error *err)
{
    lab->folder = realpath(directory, NULL);
    if (!lab->folder)
        return error_errno(err, "%s", directory);
    return file_is_directory(lab->folder) ||
           error_set(err, ERROR_INVALID, "%s is not a folder", directory);
}

static bool prepare(struct lab *lab, const char *directory, struct error *err)
{
    const struct lab_options *options = lab->options;
    AUTO_JSON json_t *overrides = json_pack("{ss*}", "state_dir", options->state_dir);
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *helpers = layout_helper(".");

    if (!find_folder(lab, directory, err) ||
        !lab_folder_check_outside(lab->folder, options->config, err))
        return false;
    lab->usual =
        config_load(&(struct config_sources){.file = options->config, .overrides = overrides}, err);
    if (!lab->usual || !shared_folder_check(lab->usual, lab->folder, err) ||
        !lab_folder_check_outside(lab->folder, program, err) ||
        !lab_folder_check_outside(lab->folder, helpers, err))
        return false;

    lab_folder_leave_environment(lab->folder);
    unsetenv("CELLBLOCK_TOKEN");
    lab->python = lab_process_find_python(err);
    if (!lab->python || !lab_folder_check_outside(lab->folder, lab->python, err))
        return false;
    lab->own_dir = lab_state_path(lab->usual->manager.state_dir, lab->folder);
    lab->cache_dir = alloc_format("%s/cache/local", lab->usual->manager.state_dir);
    lab->own_lock = lock_directory(lab->own_dir, "lab.lock", err);
    if (lab->own_lock < 0 && err->errnum == EWOULDBLOCK)
        error_set(err, ERROR_CONFLICT, "another cellblock lab is open on %s", lab->folder);
    return lab->own_lock >= 0;
}

int lab_local_run(const struct lab_options *options, const char *directory)
{
    CLEANUP(lab_clear)
    struct lab lab = {
        .options = options, .own_lock = -1, .backup_lock = -1, .process = LAB_PROCESS_NONE};
    struct error err;

    if (!prepare(&lab, directory, &err))
        return cli_fail(&err);

    AUTO_JSON json_t *overrides = list_overrides(&lab);
    int status =
        serve(&(struct config_sources){options->config, overrides, &options->mounts, amend, &lab},
              &(struct serve_guest){on_open, on_close, &lab});
    bool has_served = lab_process_end(&lab.process);

    folder_backup_end(&lab.backup);
    if (lab.backup_lock >= 0)
        local_state_end(lab.backup_dir, lab.usual);
    return has_served ? status : EXIT_FAILURE;
}
