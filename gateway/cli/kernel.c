#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/fronts/zeromq/bridge.h"
#include "gateway/server/runtime.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/watch.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/public.h"

#define MAX_CONNECTION_FILE_BYTES (64 * KIB)

struct choices {
    struct config_sources sources;
    const char *spec_name;
    const char *profile;
    const char *connection_file;
};

struct stand_in {
    struct runtime runtime;
    char *state_key;
    struct bridge *bridge;
    int parent_pidfd;
    struct watch *parent;
    int status;
};

static void on_finish(bool asked, void *context)
{
    struct stand_in *stand_in = context;

    if (!asked && !stand_in->runtime.stopping)
        stand_in->status = EXIT_FAILURE;
    runtime_stop(&stand_in->runtime);
}

static void on_interrupt(void *bridge)
{
    bridge_interrupt(bridge);
}

static void on_parent_end(void *context)
{
    struct stand_in *stand_in = context;

    watch_pause(stand_in->parent);
    runtime_stop(&stand_in->runtime);
}

/* Jupyter names the process that a kernel should not outlive. */
static void follow_parent(struct stand_in *stand_in)
{
    const char *pid = getenv("JPY_PARENT_PID");

    if (pid)
        stand_in->parent_pidfd = (int)syscall(SYS_pidfd_open, (pid_t)strtol(pid, NULL, 10), 0);
    if (stand_in->parent_pidfd >= 0) {
        stand_in->parent =
            watch_readable(stand_in->runtime.loop, stand_in->parent_pidfd, on_parent_end, stand_in);
    }
}

static struct kernel *start_kernel(struct runtime *runtime, const struct choices *choices,
                                   struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};

    for (char **entry = environ; *entry; entry++) {
        if (bytes_starts_with(bytes_of(*entry), "KERNEL_") && strchr(*entry, '='))
            string_list_add(&env, *entry);
    }

    AUTO_JSON json_t *network = network_policy_wish_of(&env);
    AUTO_JSON json_t *limits = limits_wish_of(&env);
    struct session_request wanted = {
        .limits = limits,
        .profile = profiles_find(&runtime->config->profiles, choices->profile, err),
        .network = network,
        .workspace = "home"};
    AUTO_JSON json_t *wishes = wishes_of_variables(&env);

    wanted.kernel = choices->spec_name ?: runtime->config->default_kernel;
    if (!wanted.profile || !runtime_provide(runtime, &wanted, wishes, err))
        return NULL;
    wanted.kernel = NULL;

    AUTO_FREE char *name =
        catalog_choose(wanted.profile, choices->spec_name, runtime->config->default_kernel);
    AUTO_FREE char *working = layout_absolute(".");
    AUTO_FREE char *cwd = profile_locate(wanted.profile, working);

    struct session *session =
        ops_create(runtime->manager, &wanted, &(struct kernel_request){name, cwd, &env, NULL}, err);

    return session ? session_kernel_at(session, 0) : NULL;
}

static bool open_stand_in(struct stand_in *stand_in, const struct choices *choices,
                          struct error *err)
{
    struct runtime *runtime = &stand_in->runtime;
    AUTO_BUFFER struct buffer text = {0};
    struct connection_file connection;

    if (!file_read(choices->connection_file, MAX_CONNECTION_FILE_BYTES, &text, err))
        return false;
    if (!connection_file_parse(buffer_bytes(&text), &connection, err))
        return error_wrap(err, "%s", choices->connection_file);

    /* To restart a kernel, Jupyter runs this again with the same connection file. The new process
     * then finds the named workspace of the last. */
    AUTO_FREE char *path = layout_absolute(choices->connection_file);
    runtime->state_key = stand_in->state_key = alloc_format("%s\n%s", connection.key, path);
    if (!runtime_open(runtime, &choices->sources, RUNTIME_BRIEF_STATE, err))
        return false;

    struct kernel *kernel = start_kernel(runtime, choices, err);
    if (kernel)
        stand_in->bridge = bridge_new(runtime->loop, &connection, kernel, on_finish, stand_in, err);
    if (!stand_in->bridge)
        return false;
    runtime_on_interrupt(runtime, on_interrupt, stand_in->bridge);
    follow_parent(stand_in);
    return true;
}

static void close_stand_in(struct stand_in *stand_in)
{
    watch_free(stand_in->parent);
    fd_close(&stand_in->parent_pidfd);
    bridge_free(stand_in->bridge);
    runtime_close(&stand_in->runtime);
    free(stand_in->state_key);
}

int command_kernel(int argc, char **argv)
{
    AUTO_STRINGS struct string_list mounts = {0};
    AUTO_STRINGS struct string_list ignored = {0};
    struct choices choices = {.sources.mounts = &mounts, .profile = "default"};
    const struct flag flags[] = {
        {"connection-file", 'f', "FILE", "The ports and key to serve on",
         .value = &choices.connection_file},
        {"kernel", 'k', "NAME", "The kernelspec to run (python3)", .value = &choices.spec_name},
        {"mount", 0, "HOST:JAIL[:ro|rw|cow]", "Share a folder with the kernel; may be repeated",
         .values = &mounts},
        {"profile", 0, "NAME", "The limits and mounts to use (default)", .value = &choices.profile},
        {"config", 0, "FILE", "Read profiles from this JSON file", .value = &choices.sources.file},
        {0},
    };
    const struct usage usage = {
        "kernel --connection-file FILE [OPTION]...",
        "Run a jailed kernel behind an ordinary Jupyter connection file, with no server.\n\n"
        "Jupyter runs this for you once 'cellblock install-kernelspec' has registered it. The\n"
        "kernel starts in the working directory if that lies in a mount. What a client appends\n"
        "after \"--\" is ignored.",
        flags, &ignored};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (!choices.connection_file)
        return cli_misuse(argv[0], "--connection-file is missing");

    CLEANUP(close_stand_in) struct stand_in stand_in = {.parent_pidfd = -1};
    struct error err;

    if (!open_stand_in(&stand_in, &choices, &err))
        return cli_fail(&err);
    runtime_run(&stand_in.runtime);
    return stand_in.status;
}
