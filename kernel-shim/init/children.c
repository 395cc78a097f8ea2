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

#include "kernel-shim/init/packets.h"
#include "kernel-shim/init/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/members.h"
#include "protocol/ipc/jail_plan.h"

enum {
    STDIO_COUNT = 3,
    OOM_SCORE_STEP = 500,
    OOM_SCORE_MAX = 1000,
};

struct command {
    struct string_list argv;
    struct string_list env;
    char *cwd;
    struct bytes terminal; /* empty for none */
    bool is_command;
};

static void command_clear(struct command *command)
{
    string_list_clear(&command->argv);
    string_list_clear(&command->env);
    free(command->cwd);
}

static bool command_read(struct bytes request, struct command *command, struct error *err)
{
    struct bytes terminal = json_raw_member(request, "terminal");

    packets_strings(request, "argv", &command->argv);
    packets_strings(request, "env", &command->env);
    command->cwd = packets_string(request, "cwd") ?: alloc_string(JAIL_HOME);
    command->terminal = json_raw_is_object(terminal) ? terminal : BYTES("");
    command->is_command = packets_is_true(request, "command");
    return command->argv.count > 0 || error_set(err, ERROR_INVALID, "\"argv\" is empty");
}

/* Whatever the jail left at `path`, such as a FIFO that would block, is replaced unopened. */
static bool write_file(const char *path, const char *text, struct error *err)
{
    unlink(path);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "create %s", path);
    return fd_write_all(fd, bytes_of(text), err) || error_wrap(err, "%s", path);
}

static bool write_files(struct child *child, struct bytes request, struct error *err)
{
    for (struct json_raw_cursor file = {.container = json_raw_member(request, "files")};
         json_raw_next(&file);) {
        AUTO_FREE char *path = packets_decode(file.key);
        AUTO_FREE char *text = packets_decode(file.value);

        if (!path || !text)
            return error_set(err, ERROR_INVALID, "\"files\" must be an object of strings");
        string_list_add(&child->files, path);
        if (!write_file(path, text, err))
            return false;
    }
    return true;
}

static void stop_awaiting(struct child *child)
{
    fd_close(&child->seed_socket);
    buffer_clear(&child->request);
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
    if (command->terminal.len > 0 && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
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

/* A seed that has gone already fails the sending, and the seed socket then tells. */
static bool await(const struct children *children, struct child *child, struct bytes request,
                  struct rights *rights, struct error *err)
{
    long oom_score = MIN(children->oom_score + OOM_SCORE_STEP, OOM_SCORE_MAX);

    child->pid = CHILD_AWAITED;
    child->seed_socket = fd_take(&rights->fds[--rights->count]);
    child->stdio = *rights;
    rights->count = 0;
    buffer_append(&child->request, bytes_slice(request, 0, request.len - strlen("}")));
    MEMBERS_CLOSE(&child->request, MEMBER_TEXT("home", JAIL_HOME),
                  MEMBER_INT("oom_score", oom_score));
    if (!fd_set_nonblocking(child->seed_socket, err))
        return false;
    packet_send_text(child->seed_socket, buffer_bytes(&child->request), &child->stdio, err);
    return true;
}

/* The number is only the process's word, but one that lies harms its own session alone. */
static bool read_seed_socket(struct children *children, struct child *child, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {0};

    /* A process that left our request unread resets the seed socket, ahead of its own last words.
     */
    if (!packet_receive_text(child->seed_socket, &answer, NULL, err) && err->errnum != EAGAIN)
        packet_receive_text(child->seed_socket, &answer, NULL, err);

    AUTO_FREE char *refusal = packets_string(buffer_bytes(&answer), "error");
    pid_t pid = (pid_t)packets_integer(buffer_bytes(&answer), "pid");

    if (refusal)
        return error_set(err, ERROR_FAILED, "%s", refusal);
    if (pid <= 1 || find_by_pid(children, pid) || kill(pid, 0) < 0)
        return error_set(err, ERROR_FAILED, "the process to fork it from has gone");
    child->pid = pid;
    return true;
}

bool children_hear_seed(struct children *children, struct child *child, bool *is_cold,
                        struct error *err)
{
    CLEANUP(command_clear) struct command command = {0};
    struct bytes request = buffer_bytes(&child->request);

    *is_cold = !read_seed_socket(children, child, err);
    if (*is_cold && !(packets_is_true(request, "or_cold") && command_read(request, &command, err) &&
                      start(children, child, &command, &child->stdio, err))) {
        release(child);
        return false;
    }
    stop_awaiting(child);
    return true;
}

static bool spawn(const struct children *children, struct child *child, struct bytes request,
                  struct rights *stdio, struct error *err)
{
    CLEANUP(command_clear) struct command command = {0};

    if (!command_read(request, &command, err))
        return false;
    if (stdio->count == STDIO_COUNT + 1)
        return write_files(child, request, err) && await(children, child, request, stdio, err);
    if (command.terminal.len == 0 && stdio->count != STDIO_COUNT)
        return error_set(err, ERROR_INVALID, "a process needs three descriptors");
    child->is_command = command.is_command;
    return write_files(child, request, err) &&
           (command.terminal.len > 0 ? start_on_terminal(children, child, &command, err)
                                     : start(children, child, &command, stdio, err));
}

struct child *children_spawn(struct children *children, int64_t id, struct bytes request,
                             struct rights *rights, struct error *err)
{
    struct child *child = find_by_pid(children, 0);

    if (!child) {
        error_set(err, ERROR_UNAVAILABLE, "a jail runs at most %d programs", INIT_MAX_PROCESSES);
        return NULL;
    }
    *child = (struct child){.id = id, .report = -1, .master = -1, .seed_socket = -1};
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

        if (child->pid <= 0 || child->id != id)
            continue;
        child->was_killed |= number == SIGKILL;

        /* A child that has only just started leads no group yet. */
        if (kill(-child->pid, number) < 0)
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
        if (child && (!child->is_command || child->was_killed))
            kill(-child->pid, SIGKILL);
        if (child && child->is_command && child->was_killed)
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
