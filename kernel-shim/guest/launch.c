#include "kernel-shim/guest/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel-shim/confine/privileges.h"
#include "kernel-shim/guest/cgroup.h"
#include "kernel-shim/init/packets.h"
#include "kernel-shim/init/requests.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/ipc/jail_plan.h"

static bool load_filter(struct bytes hex, struct error *err)
{
    AUTO_FREE unsigned char *code = alloc_zeroed(hex.len / 2 + 1);
    struct sock_fprog program = {(unsigned short)(hex.len / 2 / sizeof(struct sock_filter)),
                                 (struct sock_filter *)code};

    for (size_t i = 0; i < hex.len / 2; i++)
        code[i] =
            (unsigned char)strtoul((char[]){hex.data[2 * i], hex.data[2 * i + 1], 0}, NULL, 16);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0 ||
           error_errno(err, "load a filter");
}

static bool confine(struct bytes settings, struct error *err)
{
    rlim_t files = (rlim_t)packets_integer(json_raw_member(settings, "limits"), "open_files");

    if (files > 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){files, files}) < 0)
        return error_errno(err, "limit open files");
    if (setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) < 0)
        return error_errno(err, "set resource limits");
    if (!privileges_drop_all_but(1U << CAP_SETUID | 1U << CAP_SETGID, err))
        return false;
    if (setgroups(0, NULL) < 0 || setgid(JAIL_GID) < 0 || setuid(JAIL_UID) < 0)
        return error_errno(err, "become the user");
    for (struct json_raw_cursor each = {.container = json_raw_member(settings, "filters")};
         json_raw_next(&each);) {
        if (!load_filter(json_raw_inside(each.value), err))
            return false;
    }
    return true;
}

/* Returns only on failure. The two descriptors are above those that they become. */
static bool become_init(const struct guest_root *root, struct bytes settings, int socket,
                        int report, struct error *err)
{
    AUTO_CLOSE int program = open("/cellblock-init", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    char *argv[] = {"cellblock-init", NULL};

    umask(022);
    signal(SIGPIPE, SIG_DFL);
    if (!guest_cgroup_join(err) || !guest_cgroup_limit(json_raw_member(settings, "limits"), err) ||
        !guest_root_enter(root, err))
        return false;
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0 || dup2(socket, INIT_SOCKET_FD) < 0 ||
        dup2(report, INIT_READY_FD) < 0)
        return error_errno(err, "arrange descriptors");
    if (!confine(settings, err))
        return false;
    syscall(SYS_execveat, program, "", argv, argv + 1, AT_EMPTY_PATH);
    return error_errno(err, "run cellblock-init");
}

int launch_init(const struct guest_root *root, struct bytes settings, struct error *err)
{
    int pair[2];
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0 || unshare(CLONE_NEWPID) < 0) {
        error_errno(err, "prepare for init");
        return -1;
    }

    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int report = ends[0];
    if (fork() == 0) {
        become_init(root, settings, pair[1], ends[1], err);
        _exit(write(ends[1], err, sizeof(*err)) < 0 ? 126 : 127);
    }
    close(pair[1]);
    close(ends[1]);

    ssize_t len = read(report, err, sizeof(*err));
    if (len != 1 && len != sizeof(*err))
        error_set(err, ERROR_FAILED, "init ended as it started");
    return len == 1 ? fd_take(&ours) : -1;
}
