#include "kernel-shim/confine/self_sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/diagnosis.h"
#include "host/filter.h"
#include "kernel-shim/confine/loopback.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/confine/privileges.h"
#include "protocol/base/fd.h"

enum {
    SOCKET_TYPE_BITS = 0xf,
    NAMESPACE_FLAGS = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                      CLONE_NEWUTS | CLONE_NEWCGROUP,
};

#if BUILT_WITH_ASAN
static bool entered;

/* LeakSanitizer needs /proc and ptrace, and fails the process at exit without them. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return entered;
}

/* ASan maps terabytes of shadow memory, so no cap can apply. */
static bool cap_memory(size_t max_bytes, struct error *err)
{
    (void)max_bytes;
    (void)err;
    entered = true;
    return true;
}
#else
static bool cap_memory(size_t max_bytes, struct error *err)
{
    return privileges_limit(RLIMIT_DATA, max_bytes, err);
}
#endif

static bool leave_host_files(struct error *err)
{
    AUTO_CLOSE int root = mount_fd_new_root(err);

    return root >= 0 && mount_fd_enter_root(root, err);
}

static bool load_filter(struct error *err)
{
    const struct filter_rule rules[] = {
        {.calls = "read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 "
                  "pipe pipe2 splice sendfile fstat newfstatat memfd_create ftruncate"},
        {.calls = "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait "
                  "epoll_pwait epoll_pwait2 eventfd eventfd2 timerfd_create timerfd_settime "
                  "signalfd4 futex restart_syscall sched_yield"},
        {.calls = "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
                  "setsockopt sendto sendmsg recvfrom recvmsg"},
        {.calls = "brk mmap munmap mremap mprotect madvise mlock munlock"},
        {.calls = "exit exit_group set_robust_list rseq rt_sigaction rt_sigprocmask rt_sigreturn "
                  "sigaltstack getpid gettid getuid geteuid getgid getegid getrlimit getrusage "
                  "sched_getaffinity sched_getparam sched_getscheduler uname sysinfo getrandom"},
        {.calls = "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep"},
        {.calls = "open openat stat access faccessat", .answer = ENOENT},
        {.calls = "clone3", .answer = ENOSYS},
        {"clone", FILTER_ALLOW, {ARG_BITS(0, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD)}},
        {"tgkill", FILTER_ALLOW, {ARG_IS(0, (scmp_datum_t)getpid())}}, /* for abort */
        {"prlimit64", FILTER_ALLOW, {ARG_IS(0, 0)}},
        {"prctl", FILTER_ALLOW, {ARG_IS(0, PR_SET_NAME)}},

        /* Not F_SETOWN or FIOSETOWN, which aim a signal at any process. */
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_GETFD)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_SETFD)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_GETFL)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_SETFL)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_DUPFD_CLOEXEC)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_SETPIPE_SZ)}},
        {"ioctl", FILTER_ALLOW, {ARG_IS(1, FIONREAD)}},
        {"ioctl", FILTER_ALLOW, {ARG_IS(1, FIONBIO)}},
        {"ioctl", FILTER_ALLOW, {ARG_IS(1, TIOCSWINSZ)}}, /* for commands' terminals */

        /* No unix socket that can be pointed at an abstract address, as a datagram pair can. */
        {"socket", FILTER_ALLOW, {ARG_IS(0, AF_INET)}},
        {"socket", FILTER_ALLOW, {ARG_IS(0, AF_INET6)}},
        {"socketpair",
         FILTER_ALLOW,
         {ARG_IS(0, AF_UNIX), ARG_BITS(1, SOCKET_TYPE_BITS, SOCK_STREAM)}},
        {"socketpair",
         FILTER_ALLOW,
         {ARG_IS(0, AF_UNIX), ARG_BITS(1, SOCKET_TYPE_BITS, SOCK_SEQPACKET)}},

        /* libzmq aborts on most errors when it lists interfaces, and on any when it gives a new
         * thread the policy that it has already. */
        {.calls = "sched_setscheduler", .answer = FILTER_PRETEND},
        {"socket", EOPNOTSUPP, {ARG_IS(0, AF_NETLINK)}},
    };

    return filter_load(rules, ARRAY_LEN(rules), EPERM, err);
}

static bool enter_namespaces(const struct self_sandbox *self_sandbox, struct error *err)
{
    bool new_network = self_sandbox->network == SELF_SANDBOX_NEW_NETWORK;

    if (!identity_create(self_sandbox->host_id, self_sandbox->nest,
                         CLONE_NEWNS | (new_network ? CLONE_NEWNET : 0), err) ||
        (new_network && !loopback_raise(err)))
        return false;
    if (self_sandbox->open_files)
        self_sandbox->open_files(self_sandbox->context);
    return leave_host_files(err);
}

bool self_sandbox_enter(const struct self_sandbox *self_sandbox, struct error *err)
{
    if (!enter_namespaces(self_sandbox, err)) {
        struct host_facts facts = host_facts_read();

        facts.is_root = self_sandbox->host_id != 0;
        return host_explain(&facts, err);
    }
    return privileges_drop(err) && cap_memory(self_sandbox->max_memory_bytes, err) &&
           load_filter(err);
}
