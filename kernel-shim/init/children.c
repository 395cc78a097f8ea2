#include "kernel-shim/init/children.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-shim/init/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/jail_plan.h"

enum {
    STDIO_COUNT = 3,
    OOM_SCORE_STEP = 500,
    OOM_SCORE_MAX = 1000,
};

struct command {
    struct string_list argv;
    struct string_list env;
    const char *cwd;
    json_t *files;
    json_t *terminal;
    bool is_command;
};

static void command_clear(struct command *command)
{
    string_list_clear(&command->argv);
    string_list_clear(&command->env);
}

static bool command_read(const json_t *request, struct command *command, struct error *err)
{
    if (!json_field_strings(request, "argv", &command->argv, err) ||
        !json_field_strings(request, "env", &command->env, err) ||
        !json_field_string(request, "cwd", &command->cwd, err) ||
        !json_field_object(request, "files", &command->files, err) ||
        !json_field_object(request, "terminal", &command->terminal, err) ||
        !json_field_bool(request, "command", &command->is_command, err))
        return false;
    return command->argv.count > 0 || error_set(err, ERROR_INVALID, "\"argv\" is empty");
}

/* Whatever the jail left at `path`, such as a FIFO that would block, is replaced unopened. */
static bool write_file(const char *path, const json_t *text, struct error *err)
{
    if (!json_is_string(text))
        return error_set(err, ERROR_INVALID, "the text of %s must be a string", path);
    unlink(path);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "create %s", path);
    return fd_write_all(fd, bytes_of(json_string_value(text)), err) || error_wrap(err, "%s", path);
}

static bool write_files(struct child *child, json_t *files, struct error *err)
{
    const char *path;
    json_t *text;

    json_object_foreach (files, path, text) {
        string_list_add(&child->files, path);
        if (!write_file(path, text, err))
            return false;
    }
    return true;
}

static void stop_awaiting(struct child *child)
{
    fd_close(&child->cord);
    json_decref(TAKE(child->request));
    rights_close(&child->stdio);
}

static void release(struct child *child)
{
    for (size_t i = 0; i < child->files.count; i++)
        unlink(child->files.items[i]);
    string_list_clear(&child->files);
    fd_close(&child->report);
    fd_close(&child->master);
    stop_awaiting(child);
    child->pid = 0;
}

/* Returns only on failure. */
static bool execute(const struct command *command, const struct rights *stdio, struct error *err)
{
    static char *no_variables[] = {NULL};
    sigset_t none;

    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return error_errno(err, "start a session");
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        if (dup2(stdio->fds[fd], fd) < 0)
            return error_errno(err, "set up standard input and output");
    }
    if (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return error_errno(err, "take the terminal");
    if (chdir(command->cwd) < 0 && (command->is_command || chdir(JAIL_HOME) < 0))
        return error_errno(err, "enter %s", command->is_command ? command->cwd : JAIL_HOME);
    environ = command->env.items ? command->env.items : no_variables;
    execvp(command->argv.items[0], command->argv.items);
    return error_errno(err, "run %s", command->argv.items[0]);
}

static bool set_oom_score(const struct children *children, long score)
{
    char text[24];
    int len = snprintf(text, sizeof(text), "%ld", MIN(score, OOM_SCORE_MAX));

    return pwrite(children->oom_file, text, (size_t)len, 0) == len;
}

/* When memory runs out, Linux should pick a kernel and leave init to report it. An undumpable
 * child cannot raise its own score, so it inherits one that init holds for an instant. */
static pid_t fork_expendable(const struct children *children)
{
    if (!set_oom_score(children, children->oom_score + OOM_SCORE_STEP))
        return -1;

    pid_t pid = fork();
    if (pid != 0)
        set_oom_score(children, children->oom_score);
    return pid;
}

static bool start(const struct children *children, struct child *child,
                  const struct command *command, const struct rights *stdio, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "make a pipe");
    child->report = ends[0];

    AUTO_CLOSE int report = ends[1];
    child->pid = fork_expendable(children);
    if (child->pid == 0) {
        execute(command, stdio, err);
        _exit(write(report, err, sizeof(*err)) < 0 ? 126 : 127);
    }
    return child->pid > 0 || error_errno(err, "start a process");
}

static bool start_on_terminal(const struct children *children, struct child *child,
                              const struct command *command, struct error *err)
{
    AUTO_CLOSE int slave = terminal_open(command->terminal, &child->master, err);

    return slave >= 0 &&
           start(children, child, command, &(struct rights){{slave, slave, slave}, 3}, err);
}

static struct child *find_by_pid(struct children *children, pid_t pid)
{
    for (size_t i = 0; i < ARRAY_LEN(children->slots); i++) {
        if (children->slots[i].pid == pid)
            return &children->slots[i];
    }
    return NULL;
}

bool children_prepare(struct children *children)
{
    char text[24] = "";

    children->oom_file = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    if (children->oom_file < 0 || read(children->oom_file, text, sizeof(text) - 1) <= 0)
        return false;
    children->oom_score = strtol(text, NULL, 10);
    return true;
}

/* A seed that has gone already fails the sending, and the cord then tells. */
static bool await(const struct children *children, struct child *child, json_t *request,
                  struct rights *rights, struct error *err)
{
    long oom_score = MIN(children->oom_score + OOM_SCORE_STEP, OOM_SCORE_MAX);

    child->pid = CHILD_AWAITED;
    child->cord = fd_take(&rights->fds[--rights->count]);
    child->request = json_incref(request);
    child->stdio = *rights;
    rights->count = 0;
    json_object_update_new(
        request, json_pack("{ss sI}", "home", JAIL_HOME, "oom_score", (json_int_t)oom_score));
    if (!fd_set_nonblocking(child->cord, err))
        return false;
    packet_send(child->cord, request, &child->stdio, err);
    return true;
}

/* The number is only the process's word, but one that lies harms its own session alone. */
static bool read_cord(struct children *children, struct child *child, struct error *err)
{
    AUTO_JSON json_t *answer = packet_receive(child->cord, NULL, err);

    /* A process that left our request unread resets the cord, ahead of its own last words. */
    if (!answer && err->errnum != EAGAIN)
        answer = packet_receive(child->cord, NULL, err);

    const char *refusal = json_string_value(json_object_get(answer, "error"));
    pid_t pid = (pid_t)json_integer_value(json_object_get(answer, "pid"));

    if (refusal)
        return error_set(err, ERROR_FAILED, "%s", refusal);
    if (pid <= 1 || find_by_pid(children, pid) || kill(pid, 0) < 0)
        return error_set(err, ERROR_FAILED, "the process to fork it from has gone");
    child->pid = pid;
    return true;
}

bool children_adopt(struct children *children, struct child *child, bool *is_cold,
                    struct error *err)
{
    CLEANUP(command_clear) struct command command = {.cwd = JAIL_HOME};

    *is_cold = !read_cord(children, child, err);
    if (*is_cold && !(json_is_true(json_object_get(child->request, "or_cold")) &&
                      command_read(child->request, &command, err) &&
                      start(children, child, &command, &child->stdio, err))) {
        release(child);
        return false;
    }
    stop_awaiting(child);
    return true;
}

static bool spawn(const struct children *children, struct child *child, json_t *request,
                  struct rights *stdio, struct error *err)
{
    CLEANUP(command_clear) struct command command = {.cwd = JAIL_HOME};

    if (!command_read(request, &command, err))
        return false;
    if (stdio->count == STDIO_COUNT + 1)
        return write_files(child, command.files, err) &&
               await(children, child, request, stdio, err);
    if (!command.terminal && stdio->count != STDIO_COUNT)
        return error_set(err, ERROR_INVALID, "a process needs three descriptors");
    child->is_command = command.is_command;
    return write_files(child, command.files, err) &&
           (command.terminal ? start_on_terminal(children, child, &command, err)
                             : start(children, child, &command, stdio, err));
}

struct child *children_spawn(struct children *children, int64_t id, json_t *request,
                             struct rights *rights, struct error *err)
{
    struct child *child = find_by_pid(children, 0);

    if (!child) {
        error_set(err, ERROR_UNAVAILABLE, "a jail runs at most %d programs", INIT_MAX_PROCESSES);
        return NULL;
    }
    *child = (struct child){.id = id, .report = -1, .master = -1, .cord = -1};
    if (spawn(children, child, request, rights, err))
        return child;
    release(child);
    return NULL;
}

bool children_signal(struct children *children, int64_t id, int number)
{
    for (size_t i = 0; i < ARRAY_LEN(children->slots); i++) {
        struct child *child = &children->slots[i];

        if (child->pid == CHILD_AWAITED && child->id == id) {
            release(child);
            return true;
        }

        /* A child that has only just started leads no group yet. */
        if (child->pid > 0 && child->id == id && kill(-child->pid, number) < 0)
            kill(child->pid, number);
    }
    return false;
}

/* A shell's jobs and programs such as timeout(1) make groups of their own. Linux has no call that
 * signals a session. */
static void kill_session(pid_t leader)
{
    DIR *processes = opendir("/proc");

    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t group = pid > 1 && getsid(pid) == leader ? getpgid(pid) : -1;

        if (group > 1)
            kill(-group, SIGKILL);
    }
    closedir(processes);
}

bool children_reap(struct children *children, struct child_ending *ending)
{
    for (;;) {
        siginfo_t info = {0};

        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0)
            return false;

        /* Until it is reaped, the leader keeps its group's number from being reused. */
        struct child *child = find_by_pid(children, info.si_pid);
        if (child)
            kill(-child->pid, SIGKILL);
        if (child && child->is_command)
            kill_session(child->pid);
        waitpid(info.si_pid, NULL, 0);
        if (!child)
            continue;

        *ending = (struct child_ending){
            .id = child->id, .signalled = info.si_code != CLD_EXITED, .status = info.si_status};
        ending->failed =
            child->report >= 0 && read(child->report, &ending->failure, sizeof(ending->failure)) ==
                                      sizeof(ending->failure);
        release(child);
        return true;
    }
}
