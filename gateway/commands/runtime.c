#include "gateway/commands/runtime.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "gateway/cluster/tag.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "protocol/base/watch.h"

/* A directory younger than this may belong to a process that has yet to lock it. */
enum {
    NEW_FOR_S = 60
};

static bool is_abandoned(const char *directory)
{
    AUTO_FREE char *lock = alloc_format("%s/lock", directory);
    AUTO_CLOSE int fd = open(lock, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;

    return fd >= 0 && fstat(fd, &info) == 0 && time(NULL) - info.st_mtime > NEW_FOR_S &&
           flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static void remove_directory(const char *directory)
{
    struct error err;

    if (!tree_remove(AT_FDCWD, directory, &err))
        log_warning(NULL, "%s", err.message);
}

/* A process that was killed could not remove its own. */
static void sweep(const char *parent)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(parent, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        AUTO_FREE char *directory = alloc_format("%s/%s", parent, entries[i]->d_name);

        if (uuid_is_valid(entries[i]->d_name) && is_abandoned(directory))
            remove_directory(directory);
        free(entries[i]);
    }
}

static char *choose_private_state(struct config *config)
{
    AUTO_FREE char *parent = alloc_format("%s/local", config->manager.state_dir);
    const char *temporary = getenv("TMPDIR");
    struct error ignored;

    /* It may hold a server's token. */
    string_list_add(&config->secrets, config->manager.state_dir);
    if (!file_make_directories(parent, 0700, &ignored))
        return alloc_format("%s/cellblock-%s", temporary ? temporary : "/tmp", uuid_new().text);
    sweep(parent);
    return alloc_format("%s/%s", parent, uuid_new().text);
}

bool runtime_open(struct runtime *runtime, const struct config_sources *sources,
                  enum runtime_state state, struct error *err)
{
    runtime->config = config_load(sources, err);
    if (!runtime->config)
        return false;
    config_set_up_log(runtime->config,
                      state == RUNTIME_SHARED_STATE ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING);

    if (state == RUNTIME_SHARED_STATE && runtime->config->cluster.node)
        uuid_set_tag(tag_of_name(runtime->config->cluster.node));

    struct manager_options options = runtime->config->manager;
    if (state != RUNTIME_SHARED_STATE) {
        options.state_dir = runtime->own_state_dir = choose_private_state(runtime->config);
        options.cull_connected = false;
        options.is_brief = state == RUNTIME_BRIEF_STATE;
    }
    runtime->loop = alloc_check(event_base_new());
    runtime->signals[0] = watch_signal(runtime->loop, SIGINT, runtime_stop, runtime);
    runtime->signals[1] = watch_signal(runtime->loop, SIGTERM, runtime_stop, runtime);
    runtime->signals[2] = watch_signal(runtime->loop, SIGHUP, runtime_stop, runtime);
    runtime->manager = manager_new(runtime->loop, &options, err);
    return runtime->manager != NULL;
}

void runtime_on_interrupt(struct runtime *runtime, void (*interrupted)(void *context),
                          void *context)
{
    struct watch *previous = runtime->signals[0];

    runtime->signals[0] = watch_signal(runtime->loop, SIGINT, interrupted, context);
    watch_free(previous);
}

void runtime_on_hangup(struct runtime *runtime, void (*hung_up)(void *context), void *context)
{
    struct watch *previous = runtime->signals[2];

    runtime->signals[2] = watch_signal(runtime->loop, SIGHUP, hung_up, context);
    watch_free(previous);
}

static void on_shut_down(void *context)
{
    struct runtime *runtime = context;

    /* One more turn lets the last answers and close frames out. */
    event_base_loopexit(runtime->loop, &(struct timeval){.tv_usec = 1000});
}

void runtime_stop(void *context)
{
    struct runtime *runtime = context;

    if (runtime->stopping)
        return;
    if (runtime->may_leave_sessions && manager_session_count(runtime->manager) > 0) {
        runtime->is_leaving = true;
        event_base_loopbreak(runtime->loop);
        return;
    }
    runtime->stopping = true;
    manager_shut_down(runtime->manager, on_shut_down, runtime);
}

void runtime_run(struct runtime *runtime)
{
    if (!runtime->is_leaving)
        event_base_dispatch(runtime->loop);
}

void runtime_close(struct runtime *runtime)
{
    if (runtime->manager && !runtime->stopping) {
        runtime_stop(runtime);
        runtime_run(runtime);
    }
    manager_free(runtime->manager);
    if (runtime->own_state_dir)
        remove_directory(runtime->own_state_dir);
    free(runtime->own_state_dir);
    for (size_t i = 0; i < ARRAY_LEN(runtime->signals); i++)
        watch_free(runtime->signals[i]);
    if (runtime->loop)
        event_base_free(runtime->loop);
    config_free(runtime->config);
}

void runtime_warm_up(struct runtime *runtime)
{
    const struct config *config = runtime->config;

    manager_warm_up(runtime->manager,
                    profiles_find(&config->profiles, "default", &(struct error){0}),
                    config->default_kernel);
}
