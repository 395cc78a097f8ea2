#include "host/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/string_list.h"

enum {
    FIRST_PASSED_FD = 3
};

static void arrange_descriptors(posix_spawn_file_actions_t *actions, const struct child_plan *plan)
{
    int count = (int)plan->fd_count;
    int spare = FIRST_PASSED_FD + count;

    if (plan->error_fd >= 0)
        posix_spawn_file_actions_adddup2(actions, plan->error_fd, STDERR_FILENO);

    /* By way of spare numbers, in case one already sits where another is going. */
    for (int i = 0; i < count; i++)
        spare = plan->fds[i] >= spare ? plan->fds[i] + 1 : spare;
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, plan->fds[i], spare + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, spare + i, FIRST_PASSED_FD + i);
    posix_spawn_file_actions_addclosefrom_np(actions, FIRST_PASSED_FD + count);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
}

static void reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;

    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

int child_spawn(const struct child_plan *plan, struct error *err)
{
    AUTO_FREE char *path = layout_helper(plan->helper);
    AUTO_STRINGS struct string_list argv = {0};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;

    string_list_add(&argv, plan->helper);
    for (const char *const *arg = plan->args; arg && *arg; arg++)
        string_list_add(&argv, *arg);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    arrange_descriptors(&actions, plan);
    reset_signals(&attributes);

    int failure = posix_spawn(&pid, path, &actions, &attributes, argv.items, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure) {
        errno = failure;
        error_errno(err, "run %s", path);
        return -1;
    }

    /* The number is still the child's: only this thread reaps. */
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        error_errno(err, "open a pidfd for %s", plan->helper);
        kill(pid, SIGKILL);
    }
    return pidfd;
}

void child_kill(int pidfd)
{
    if (pidfd >= 0)
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

bool child_await(int pidfd, int timeout_ms)
{
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};

    return pidfd < 0 || TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) > 0;
}

bool child_become_subreaper(struct error *err)
{
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || error_errno(err, "become a subreaper");
}

void child_reap(void)
{
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
}
