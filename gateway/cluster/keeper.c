#include "gateway/cluster/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/child.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/lock.h"
#include "protocol/base/log.h"
#include "protocol/base/packet.h"

/* A keeper meets the stand-ins of later versions, so these packets must not change:
 *
 *   to the keeper, first   {"argv": [...], "env": [...]}, with stdin, stdout, stderr and the cwd
 *   and then               {"signal": N}
 *   from it, last          {"status": N} */
#define SOCKET_NAME "keeper.sock"
#define LOCK_NAME "keeper.lock"

enum {
    CWD_INDEX = 3,
    EXIT_CANNOT_RUN = 127,
    EXIT_SIGNALLED = 128,
};

struct keeper {
    int directory;
    int lock;
    int listener;
    int signals;
    int stand_in;  /* or -1 */
    pid_t gateway; /* or 0 */
    bool is_stopping;
};

/* By way of the descriptor, so that the directory's path may be of any length. */
static struct sockaddr_un address_in(int directory)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
             directory);
    return address;
}

/* `numbers` ends with 0. */
static int catch_signals(const int *numbers)
{
    sigset_t set;

    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int next_signal(int signals)
{
    struct signalfd_siginfo info;

    return read(signals, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

static void tell(int socket, const char *key, int value)
{
    AUTO_JSON json_t *packet = json_pack("{si}", key, value);

    packet_send(socket, packet, NULL, &(struct error){0});
}

static void keeper_close(struct keeper *keeper)
{
    if (keeper->listener >= 0)
        unlinkat(keeper->directory, SOCKET_NAME, 0);
    fd_close(&keeper->stand_in);
    fd_close(&keeper->listener);
    fd_close(&keeper->signals);
    fd_close(&keeper->lock);
    fd_close(&keeper->directory);
}

static bool keeper_open(struct keeper *keeper, const char *state_dir, struct error *err)
{
    if (!file_make_directories(state_dir, 0700, err) || !child_become_subreaper(err))
        return false;
    keeper->directory = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    keeper->lock =
        openat(keeper->directory, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (keeper->lock < 0)
        return error_errno(err, "open " LOCK_NAME);
    if (!lock_take_over(keeper->lock, LOCK_NAME))
        return error_set(err, ERROR_CONFLICT, "it has a keeper already");

    struct sockaddr_un address = address_in(keeper->directory);
    unlinkat(keeper->directory, SOCKET_NAME, 0);
    keeper->signals = catch_signals((const int[]){SIGCHLD, SIGINT, SIGTERM, 0});
    keeper->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (keeper->signals >= 0 && keeper->listener >= 0 &&
            bind(keeper->listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
            fchmodat(keeper->directory, SOCKET_NAME, 0600, 0) == 0 &&
            listen(keeper->listener, SOMAXCONN) == 0) ||
           error_errno(err, "listen on " SOCKET_NAME);
}

/* An ordinary user's kernels have that user's id, but in a user namespace of their own. */
static bool is_our_equal(int connection)
{
    struct ucred peer = {0};
    struct stat ours;
    struct stat theirs;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0)
        return false;

    AUTO_FREE char *path = alloc_format("/proc/%d/ns/user", peer.pid);
    return peer.uid == geteuid() && stat("/proc/self/ns/user", &ours) == 0 &&
           stat(path, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

static void admit(struct keeper *keeper)
{
    keeper->stand_in = accept4(keeper->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (keeper->stand_in >= 0 && !is_our_equal(keeper->stand_in)) {
        log_warning(NULL, "refused a process of another user or user namespace");
        fd_close(&keeper->stand_in);
    }
}

/* With no keeper, nothing could signal the gateway, and it would hold the state directory. */
static _Noreturn void become_gateway(pid_t keeper, const struct rights *rights, char **argv,
                                     char **env)
{
    sigset_t none;
    bool is_ready = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == keeper && setsid() >= 0 &&
                    fchdir(rights->fds[CWD_INDEX]) == 0;

    for (int fd = 0; fd < CWD_INDEX; fd++)
        is_ready = is_ready && dup2(rights->fds[fd], fd) == fd;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (is_ready)
        execve(argv[0], argv, env ?: (char *[]){NULL});
    log_error(NULL, "run %s: %s", argv[0], strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

static bool start_gateway(struct keeper *keeper, const json_t *packet, const struct rights *rights,
                          struct error *err)
{
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};
    pid_t self = getpid();

    if (!json_field_strings(packet, "argv", &argv, err) ||
        !json_field_strings(packet, "env", &env, err))
        return false;
    if (argv.count == 0 || rights->count != CWD_INDEX + 1)
        return error_set(err, ERROR_INVALID, "a stand-in must send a program and four descriptors");

    pid_t child = fork();
    if (child < 0)
        return error_errno(err, "fork");
    if (child == 0)
        become_gateway(self, rights, argv.items, env.items);
    keeper->gateway = child;
    log_info(NULL, "started %s as process %d", argv.items[0], child);
    return true;
}

static void listen_to_stand_in(struct keeper *keeper)
{
    CLEANUP(rights_close) struct rights rights = {0};
    struct error err;
    AUTO_JSON json_t *packet = packet_receive(keeper->stand_in, &rights, &err);

    if (packet && keeper->gateway) {
        kill(keeper->gateway, (int)json_integer_value(json_object_get(packet, "signal")));
        return;
    }
    if (packet ? start_gateway(keeper, packet, &rights, &err) : err.errnum == EAGAIN)
        return;
    log_warning(NULL, "%s", err.errnum == EPIPE ? "the gateway's task has gone" : err.message);
    if (keeper->gateway)
        kill(keeper->gateway, SIGKILL);
    fd_close(&keeper->stand_in);
}

static void reap(struct keeper *keeper)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != keeper->gateway)
            continue;
        keeper->gateway = 0;
        if (keeper->stand_in >= 0)
            tell(keeper->stand_in, "status",
                 WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status));
        fd_close(&keeper->stand_in);
    }
}

static void take_signal(struct keeper *keeper)
{
    int number = next_signal(keeper->signals);

    if (number == SIGCHLD) {
        reap(keeper);
        return;
    }
    keeper->is_stopping = true;
    if (keeper->gateway)
        kill(keeper->gateway, SIGQUIT);
}

/* Each that dies leaves its own children to us. Nobody else reaps, so the numbers are sound. */
static void kill_orphans(void)
{
    AUTO_FREE char *path = alloc_format("/proc/self/task/%d/children", getpid());
    struct error err;

    do {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_STRINGS struct string_list pids = {0};

        if (!file_read(path, MIB, &text, &err)) {
            log_warning(NULL, "sessions may be left: %s", err.message);
            return;
        }
        string_list_split(&pids, text.data, ' ');
        for (size_t i = 0; i < pids.count; i++) {
            long pid = strtol(pids.items[i], NULL, 10);

            if (pid > 0)
                kill((pid_t)pid, SIGKILL);
        }
    } while (wait(NULL) > 0);
}

bool keeper_serve(const char *state_dir, struct error *err)
{
    CLEANUP(keeper_close)
    struct keeper keeper = {
        .directory = -1, .lock = -1, .listener = -1, .signals = -1, .stand_in = -1};

    if (!keeper_open(&keeper, state_dir, err))
        return error_wrap(err, "state directory %s", state_dir);
    log_info(NULL, "keeping the sessions of %s", state_dir);

    while (!keeper.is_stopping || keeper.gateway) {
        /* The next gateway waits in the backlog until this one has let go of the state. */
        bool is_free = keeper.stand_in < 0 && !keeper.gateway;
        struct pollfd ready[] = {{keeper.signals, POLLIN, 0},
                                 {is_free ? keeper.listener : keeper.stand_in, POLLIN, 0}};

        if (TEMP_FAILURE_RETRY(poll(ready, ARRAY_LEN(ready), -1)) < 0)
            return error_errno(err, "wait");
        if (ready[0].revents)
            take_signal(&keeper);
        else if (is_free)
            admit(&keeper);
        else
            listen_to_stand_in(&keeper);
    }
    kill_orphans();
    return true;
}

static bool ask_to_run(int keeper, const struct string_list *arguments, struct error *err)
{
    AUTO_FREE char *program = layout_program();
    AUTO_CLOSE int cwd = open(".", O_PATH | O_CLOEXEC);
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};

    if (!program || cwd < 0)
        return error_errno(err, "find this program and its directory");
    string_list_add(&argv, program);
    string_list_extend(&argv, arguments);
    for (char **variable = environ; *variable; variable++)
        string_list_add(&env, *variable);

    AUTO_JSON json_t *packet =
        json_pack("{so so}", "argv", string_list_to_json(&argv), "env", string_list_to_json(&env));
    return packet_send(keeper, packet,
                       &(struct rights){{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, cwd}, 4}, err);
}

static int await_status(int keeper, int signals, struct error *err)
{
    struct pollfd ready[] = {{keeper, POLLIN, 0}, {signals, POLLIN, 0}};

    while (TEMP_FAILURE_RETRY(poll(ready, ARRAY_LEN(ready), -1)) > 0 && !ready[0].revents)
        tell(keeper, "signal", next_signal(signals));

    AUTO_JSON json_t *packet = packet_receive(keeper, NULL, err);
    if (packet)
        return (int)json_integer_value(json_object_get(packet, "status"));
    error_set(err, ERROR_UNAVAILABLE, "the keeper has gone, or refused: see its log");
    return -1;
}

int keeper_stand_in(const char *state_dir, const struct string_list *arguments, struct error *err)
{
    AUTO_CLOSE int signals =
        catch_signals((const int[]){SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, 0});
    AUTO_CLOSE int keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int directory = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = address_in(directory);

    if (signals < 0 || keeper < 0 || directory < 0 ||
        connect(keeper, (struct sockaddr *)&address, sizeof(address)) < 0) {
        error_errno(err, "reach the keeper of %s", state_dir);
        return -1;
    }
    return ask_to_run(keeper, arguments, err) ? await_status(keeper, signals, err) : -1;
}
