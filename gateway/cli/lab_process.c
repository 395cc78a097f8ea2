#include "gateway/cli/lab_process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/child.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/path.h"
#include "protocol/base/string_list.h"

/* The first entry of the path would be the working directory. */
#define STARTER \
    "import sys; sys.path[0] = sys.argv.pop(); from cellblock.jupyter._lab import main; main()"

enum {
    LINK_FD = 3,
    QUIT_WAIT_MS = 10 * 1000,
};

/* The interpreter that a script's first line names, if that is a Python. */
static char *read_shebang(const char *script)
{
    char line[256] = "";
    AUTO_CLOSE int fd = open(script, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || strncmp(line, "#!", 2) != 0)
        return NULL;

    char *program = line + 2 + strspn(line + 2, " ");
    program[strcspn(program, " \r\n")] = '\0';
    return program[0] == '/' && strstr(strrchr(program, '/'), "python") ? alloc_string(program)
                                                                        : NULL;
}

/* A script whose Python has a long path, and a version manager's shim, begin as shell scripts. */
static char *python_of(const char *script)
{
    AUTO_FREE char *real = realpath(script, NULL);
    AUTO_FREE char *directory = real ? path_parent(real) : NULL;

    if (!real)
        return NULL;

    AUTO_FREE char *python = read_shebang(real) ?: path_resolve(directory, "python3");
    return access(python, X_OK) == 0 ? TAKE(python) : layout_find_on_path("python3");
}

char *lab_process_find_python(struct error *err)
{
    AUTO_FREE char *own = layout_helper("lab-env/bin/jupyter-lab");
    AUTO_FREE char *users = layout_find_on_path("jupyter-lab");
    char *python = python_of(own) ?: users ? python_of(users) : NULL;

    if (!python)
        error_set(err, ERROR_NOT_FOUND,
                  "there is no jupyter-lab on PATH. Install JupyterLab 4 outside the folder, as "
                  "with\n  pipx install jupyterlab && pipx inject jupyterlab jupyterlab_widgets\n"
                  "or, in a checkout of cellblock, run 'make lab'");
    return python;
}

/* -E keeps PYTHONPATH and its like from choosing what runs. */
static void list_words(const char *python, struct string_list *argv)
{
    AUTO_FREE char *package = layout_helper("python");

    string_list_add(argv, python);
    string_list_add(argv, "-E");
    string_list_add(argv, "-c");
    string_list_add(argv, STARTER);
    string_list_add(argv, package);
}

/* Returns JupyterLab's end, in which the plan waits. */
static int open_link(const json_t *plan, int *ours, struct error *err)
{
    AUTO_FREE char *text = alloc_check(json_dumps(plan, JSON_COMPACT));
    AUTO_FREE char *line = alloc_format("%s\n", text);
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, "make a socket for JupyterLab");
        return -1;
    }

    AUTO_CLOSE int first = ends[0];
    AUTO_CLOSE int second = ends[1];
    if (send(first, line, strlen(line), MSG_DONTWAIT) != (ssize_t)strlen(line)) {
        error_set(err, ERROR_INVALID, "the options are too long to pass to JupyterLab");
        return -1;
    }
    *ours = fd_take(&first);

    /* Above its place, where a copy onto itself would stay close-on-exec. */
    int theirs = fcntl(second, F_DUPFD_CLOEXEC, LINK_FD + 1);
    if (theirs < 0)
        error_errno(err, "make a socket for JupyterLab");
    return theirs;
}

bool lab_process_start(struct lab_process *process, const char *python, const json_t *plan,
                       struct error *err)
{
    AUTO_CLOSE int theirs = open_link(plan, &process->link, err);
    AUTO_STRINGS struct string_list argv = {0};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;

    if (theirs < 0)
        return false;
    list_words(python, &argv);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, theirs, LINK_FD);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int failure = posix_spawn(&pid, python, &actions, &attributes, argv.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure) {
        errno = failure;
        return error_errno(err, "run %s", python);
    }
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    return process->pidfd >= 0 || error_errno(err, "open a pidfd for JupyterLab");
}

bool lab_process_end(struct lab_process *process)
{
    bool has_served = process->link >= 0 && recv(process->link, &(char){0}, 1, MSG_DONTWAIT) == 1;

    fd_close(&process->link);
    if (!has_served || !child_await(process->pidfd, QUIT_WAIT_MS)) {
        child_kill(process->pidfd);
        child_await(process->pidfd, QUIT_WAIT_MS);
    }
    fd_close(&process->pidfd);
    return has_served;
}

void lab_process_become(const char *python, const json_t *plan, struct error *err)
{
    int ours = -1;
    AUTO_CLOSE int theirs = open_link(plan, &ours, err);
    AUTO_STRINGS struct string_list argv = {0};

    fd_close(&ours);
    if (theirs < 0)
        return;
    list_words(python, &argv);
    if (dup2(theirs, LINK_FD) >= 0 && chdir("/") == 0)
        execv(python, argv.items);
    error_errno(err, "run %s", python);
}
