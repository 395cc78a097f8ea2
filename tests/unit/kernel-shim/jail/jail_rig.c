#include "tests/unit/kernel-shim/jail/jail_rig.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-shim/confine/self_sandbox.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/base/path.h"

enum {
    PATIENCE_MS = 60000
};

static char *helper_path;

uid_t rig_host_id(void)
{
    return geteuid() == 0 ? RIG_HOST_ID : 0;
}

const char *rig_path(struct rig *rig, const char *name)
{
    AUTO_FREE char *path = path_resolve(rig->scratch, name);

    string_list_add(&rig->paths, path);
    return rig->paths.items[rig->paths.count - 1];
}

static bool succeeds(pid_t pid)
{
    int status;

    return waitpid(pid, &status, 0) == pid && status == 0;
}

/* The command finds `argument` in $0. */
static bool shell(const char *directory, const char *command, const char *argument)
{
    pid_t pid = fork();

    if (pid == 0) {
        if (chdir(directory) == 0)
            execl("/bin/sh", "sh", "-ec", command, argument, NULL);
        _exit(127);
    }
    return succeeds(pid);
}

void rig_host(const struct rig *rig, const char *command)
{
    if (!shell(rig->scratch, command, "sh"))
        fail_msg("failed on the host: %s", command);
}

static void start_shim(struct rig *rig)
{
    struct error err = {0};
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    rig->shim = fork();
    if (rig->shim == 0) {
        self_sandbox_enter(&(struct self_sandbox){.host_id = rig_host_id()}, &err);
        /* Waits until the reading end closes, as it does when the test is over. */
        close(ends[0]);
        if (write(ends[1], &err, sizeof(err)) > 0)
            poll(&(struct pollfd){.fd = ends[1]}, 1, -1);
        _exit(0);
    }
    close(ends[1]);
    rig->shim_lifeline = ends[0];
    assert_int_equal(read(ends[0], &err, sizeof(err)), sizeof(err));
    assert_string_equal(err.message, "");
    rig->shim_pidfd = (int)syscall(SYS_pidfd_open, rig->shim, 0);
}

int rig_setup(void **state)
{
    struct rig *rig = *state = alloc_zeroed(sizeof(*rig));

    rig->init_pidfd = rig->init_socket = rig->cgroup = -1;
    rig->scratch = alloc_string("/tmp/cellblock-test-XXXXXX");
    assert_non_null(mkdtemp(rig->scratch));
    assert_int_equal(mkdir(rig_path(rig, "workspace"), 0700), 0);
    rig->plan = (struct jail_plan){.host_id = rig_host_id(), .tmp_bytes = 8 * MIB};
    jail_mounts_add(&rig->plan.mounts, JAIL_MOUNT_WORKSPACE, rig_path(rig, "workspace"), JAIL_HOME);
    start_shim(rig);
    return 0;
}

int rig_teardown(void **state)
{
    AUTO_FREE struct rig *rig = *state;

    fd_close(&rig->init_socket);
    fd_close(&rig->init_pidfd);
    fd_close(&rig->shim_pidfd);
    fd_close(&rig->shim_lifeline);
    fd_close(&rig->cgroup);

    bool clean = (rig->init == 0 || succeeds(rig->init)) && succeeds(rig->shim) &&
                 shell("/", "rm -rf \"$0\"", rig->scratch);

    jail_plan_clear(&rig->plan);
    string_list_clear(&rig->paths);
    free(rig->scratch);
    free(rig->output);
    return clean ? 0 : -1;
}

static json_t *receive(int socket, struct rights *rights)
{
    struct error err;

    assert_int_equal(poll(&(struct pollfd){socket, POLLIN, 0}, 1, PATIENCE_MS), 1);

    json_t *packet = packet_receive(socket, rights, &err);
    if (!packet)
        fail_msg("%s", err.message);
    return packet;
}

/* Leaves it a stray descriptor, an ignored signal and a blocked one, for the jail to shed. */
static pid_t start_helper(int socket)
{
    pid_t pid = fork();
    sigset_t blocked;

    if (pid != 0)
        return pid;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    dup2(fcntl(socket, F_DUPFD, 100), JAIL_PLAN_FD);
    execve(helper_path, (char *[]){helper_path, NULL}, (char *[]){NULL});
    _exit(127);
}

static json_t *ask_helper(struct rig *rig, const struct jail_plan *plan, const struct rights *given,
                          struct rights *returned)
{
    AUTO_JSON json_t *request = jail_plan_to_json(plan);
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);

    AUTO_CLOSE int socket = ends[0];
    pid_t helper = start_helper(ends[1]);

    close(ends[1]);
    assert_true(packet_send(socket, request, given, &rig->error));

    AUTO_JSON json_t *answer = receive(socket, returned);
    const char *refusal = json_string_value(json_object_get(answer, "error"));

    assert_int_equal(succeeds(helper), refusal == NULL);
    error_set(&rig->error, ERROR_FAILED, "%s", refusal ? refusal : "");
    return refusal ? NULL : TAKE(answer);
}

bool rig_build(struct rig *rig)
{
    struct rights returned = {0};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    struct rights given = {{rig->shim_pidfd, theirs, rig->cgroup}, rig->cgroup < 0 ? 2 : 3};
    AUTO_JSON json_t *answer = ask_helper(rig, &rig->plan, &given, &returned);

    if (!answer)
        return false;
    assert_int_equal(returned.count, 1);
    rig->init = (pid_t)json_integer_value(json_object_get(answer, "pid"));
    rig->init_pidfd = returned.fds[0];
    rig->init_socket = fd_take(&ours);
    return true;
}

bool rig_attach(struct rig *rig, const struct jail_mounts *mounts)
{
    struct jail_plan plan = {.action = JAIL_ATTACH, .host_id = rig_host_id(), .mounts = *mounts};
    AUTO_JSON json_t *answer = ask_helper(rig, &plan, &(struct rights){{rig->init_pidfd}, 1}, NULL);

    return answer != NULL;
}

void rig_send(const struct rig *rig, json_t *request, int output)
{
    AUTO_JSON json_t *owned = request;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct rights stdio = {{null, output < 0 ? null : output, output < 0 ? null : output}, 3};
    struct error err;

    assert_true(packet_send(rig->init_socket, owned, &stdio, &err));
}

json_t *rig_receive(const struct rig *rig)
{
    return receive(rig->init_socket, NULL);
}

int rig_run_argv(struct rig *rig, json_t *argv, json_t *env)
{
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", output);
    struct buffer text = {0};
    struct error err;

    if (rig->init == 0 && !rig_build(rig))
        fail_msg("%s", rig->error.message);
    assert_int_equal(fcntl(output, F_SETFL, O_APPEND), 0);
    rig_send(rig, json_pack("{ss si so so}", "op", "spawn", "id", 1, "argv", argv, "env", env),
             output);

    AUTO_JSON json_t *event = rig_receive(rig);
    if (!json_object_get(event, "code"))
        fail_msg("%s", json_to_text(event));
    assert_true(file_read(path, MIB, &text, &err));
    free(rig->output);
    rig->output = buffer_take(&text);
    return (int)json_integer_value(json_object_get(event, "code"));
}

int rig_run(struct rig *rig, const char *command)
{
    return rig_run_argv(rig, json_pack("[sss]", "sh", "-ec", command),
                        json_pack("[s]", "PATH=/usr/bin:/bin"));
}

static int run_group(const char *name, const struct CMUnitTest *tests, size_t count)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return 1;
    return _cmocka_run_group_tests(name, tests, count, NULL, NULL) != 0;
}

/* The build tree may be closed to other users, so this one gets its own copy of the programs. */
static bool passes_as_ordinary_user(const struct CMUnitTest *tests, size_t count)
{
    AUTO_FREE char *libexec = path_parent(helper_path);
    char copy[] = "/tmp/cellblock-test-XXXXXX";
    uid_t id = RIG_ORDINARY_ID;

    if (!mkdtemp(copy) || chown(copy, id, id) < 0 ||
        !shell(libexec, "install -m 755 cellblock-jail cellblock-init \"$0\"", copy))
        return false;
    fflush(NULL);

    pid_t pid = fork();
    if (pid == 0) {
        helper_path = path_resolve(copy, "cellblock-jail");
        if (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0 ||
            prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
            _exit(1);

        int failed = run_group("as an ordinary user", tests, count);
        fflush(NULL);
        _exit(failed);
    }

    bool passed = succeeds(pid);
    return shell("/", "rm -rf \"$0\"", copy) && passed;
}

int rig_main(const struct CMUnitTest *tests, size_t count)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

    umask(022);
    helper_path = path_resolve(self, "../../libexec/cellblock-jail");
    if (run_group("as this user", tests, count) != 0)
        return EXIT_FAILURE;
    return geteuid() != 0 || passes_as_ordinary_user(tests, count) ? EXIT_SUCCESS : EXIT_FAILURE;
}
