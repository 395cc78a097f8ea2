#include "kernel-shim/jail/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/filter.h"
#include "kernel-shim/confine/identity.h"
#include "kernel-shim/confine/loopback.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/confine/privileges.h"
#include "kernel-shim/jail/supervised_calls.h"
#include "protocol/base/fd.h"
#include "protocol/base/rights.h"

#define OWN_USER_NAMESPACE "/proc/self/ns/user"

enum {
    LINK_FD = 0
};

static bool send_rights(int link, struct rights rights, struct error *err)
{
    return rights_send(link, &(struct iovec){"", 1}, 1, &rights) == 1 ||
           error_errno(err, "reach the supervisor");
}

static bool receive_rights(struct rights *rights, size_t count)
{
    char byte;

    return rights_receive(LINK_FD, &byte, 1, rights) == 1 && rights->count == count;
}

static bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;

    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The ancestor of `session`, or itself, that lies directly within the caller's user namespace. */
static int open_outermost(int session, struct error *err)
{
    AUTO_CLOSE int own = open(OWN_USER_NAMESPACE, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int current = fcntl(session, F_DUPFD_CLOEXEC, 0);

    while (own >= 0 && current >= 0) {
        AUTO_CLOSE int parent = ioctl(current, NS_GET_PARENT);

        if (parent >= 0 && is_same_file(parent, own))
            return fd_take(&current);
        fd_close(&current);
        current = fd_take(&parent);
    }
    error_errno(err, "find the outermost user namespace");
    return -1;
}

/* A hostile kernel can have every capability over a fork's network. It can have none over one that
 * belongs to the outermost user namespace, so a netlink socket from there can only read. */
static bool enter_namespaces(const struct jail_plan *plan, int session, struct error *err)
{
    AUTO_CLOSE int outermost = open_outermost(session, err);
    struct nest nest = {outermost, plan->owner_id ? plan->owner_id : plan->host_id, JAIL_UID};

    if (outermost < 0 || !identity_join(&nest, 0, err))
        return false;
    if (plan->limits.allow_fork && unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "create a network namespace");
    return (!plan->limits.allow_fork || loopback_raise(err)) &&
           (is_same_file(outermost, session) ||
            identity_join(&(struct nest){session, 0, JAIL_UID}, 0, err));
}

/* Keeps a /proc, from which no path leads to the host's files. */
static bool leave_host_files(struct supervised_places *places, struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "create a mount namespace");

    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    places->proc = mount_fd_copy(proc, MOUNT_SEALED, err);
    places->root = places->proc < 0 ? -1 : mount_fd_new_root(err);
    return places->root >= 0 && mount_fd_enter_root(places->root, err);
}

static bool load_filter(const struct jail_plan *plan, struct error *err)
{
    const struct filter_rule rules[] = {
        {.calls = "poll ppoll recvmsg write close restart_syscall exit exit_group"},
        {.calls = "openat openat2 pread64 fstat newfstatat fchmodat fchdir chroot"},
        {.calls = "brk mmap munmap madvise sigaltstack"},
        {"ioctl",
         FILTER_ALLOW,
         {ARG_BITS(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, '!' << _IOC_TYPESHIFT)}},
        {"socket", FILTER_ALLOW, {ARG_IS(0, AF_NETLINK)}}, /* last: only in a network of its own */
    };

    return filter_load(rules, ARRAY_LEN(rules) - !plan->limits.allow_fork, EPERM, err);
}

/* It looks up a caller's paths from that caller's root, and Yama lets only an ancestor read them
 * from its memory without a capability. */
static bool confine(const struct jail_plan *plan, int session, struct supervised_places *places,
                    struct error *err)
{
    return enter_namespaces(plan, session, err) && leave_host_files(places, err) &&
           (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 || error_errno(err, "become undumpable")) &&
           privileges_drop_all_but(1U << CAP_SYS_PTRACE | 1U << CAP_SYS_CHROOT, err) &&
           load_filter(plan, err);
}

static _Noreturn void run(const struct jail_plan *plan, int link)
{
    struct supervised_places places;
    struct rights given = {0};
    struct error err = {0};

    prctl(PR_SET_NAME, "cellblock-super", 0, 0, 0);
    if (dup2(link, LINK_FD) < 0 || syscall(SYS_close_range, LINK_FD + 1, ~0U, 0) < 0 ||
        !receive_rights(&given, 1))
        _exit(EXIT_FAILURE);

    bool is_confined = confine(plan, given.fds[0], &places, &err);
    rights_close(&given);
    if (write(LINK_FD, &err, is_confined ? 1 : sizeof(err)) != 1 || !receive_rights(&given, 2))
        _exit(EXIT_FAILURE);
    close(LINK_FD);
    supervised_calls_serve(&places, given.fds[0], given.fds[1]);
    _exit(EXIT_SUCCESS);
}

int supervisor_start(const struct jail_plan *plan, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, "make a socket pair");
        return -1;
    }

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        run(plan, theirs);
    if (pid < 0) {
        error_errno(err, "start the supervisor");
        return -1;
    }
    return fd_take(&ours);
}

bool supervisor_join_namespace(int link, struct error *err)
{
    AUTO_CLOSE int session = open(OWN_USER_NAMESPACE, O_RDONLY | O_CLOEXEC);

    return session >= 0 ? send_rights(link, (struct rights){{session}, 1}, err)
                        : error_errno(err, "open " OWN_USER_NAMESPACE);
}

bool supervisor_begin(int link, int listener, int inbox, struct error *err)
{
    ssize_t len = TEMP_FAILURE_RETRY(read(link, err, sizeof(*err)));

    if (len == 1)
        return send_rights(link, (struct rights){{listener, inbox}, 2}, err);
    return len != sizeof(*err) && error_set(err, ERROR_FAILED, "it ended as it started");
}
