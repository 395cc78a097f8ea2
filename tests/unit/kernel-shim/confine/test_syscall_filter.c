#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-shim/confine/jail_filter.h"

/* Every call here has an argument that makes Linux itself turn it down, or only makes a socket,
 * so that nothing would come of it if the filter let it by. */

#define HIGH_BIT (1L << 32)
#define CALL(name, errnum, ...)                         \
    {                                                   \
#name "(" #__VA_ARGS__ ")", SYS_##name, errnum, \
        {                                               \
            __VA_ARGS__                                 \
        }                                               \
    }

struct call {
    const char *text;
    long number;
    int errnum;
    long args[4];
};

#define WHOLE_JAIL 0x7e020000

static const struct call refused[] = {
    CALL(unshare, EPERM, -1),
    CALL(setns, EPERM, -1, WHOLE_JAIL),
    CALL(chroot, EPERM, 0),
    CALL(seccomp, EPERM, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER),
    CALL(clone3, ENOSYS, 0),
    CALL(clone, EPERM, CLONE_SIGHAND | CLONE_NEWUSER),
    CALL(clone, EPERM, CLONE_SIGHAND | CLONE_NEWNET | HIGH_BIT),
    CALL(mount, EPERM, 0),
    CALL(open_tree, EPERM, -1),
    CALL(bpf, EPERM, -1),
    CALL(io_uring_setup, EPERM, 0),
    CALL(keyctl, EPERM, -1),
    CALL(ptrace, EPERM, -1, -1),
    CALL(process_vm_readv, EPERM, 0),
    CALL(perf_event_open, EPERM, 0),
    CALL(userfaultfd, EPERM, -1),
    CALL(openat2, ENOSYS, -1),
    CALL(ioctl, EPERM, -1, TIOCSTI),
    CALL(ioctl, EPERM, -1, TIOCSTI | HIGH_BIT),
    CALL(ioctl, EPERM, -1, TIOCLINUX),
    CALL(fchmod, EPERM, -1, S_ISUID),
    CALL(fchmodat, EPERM, -1, 0, S_ISGID),
    CALL(mknodat, EPERM, -1, 0, S_ISUID),
    CALL(openat, EPERM, -1, 0, O_CREAT, S_ISUID),
    CALL(openat, EPERM, -1, 0, O_TMPFILE, S_ISGID),
    CALL(socket, EAFNOSUPPORT, AF_UNIX | HIGH_BIT, -1),
    CALL(socketpair, EAFNOSUPPORT, AF_INET, -1),
    CALL(socket, EPROTONOSUPPORT, AF_NETLINK, -1, NETLINK_NETFILTER),
    CALL(socket, EPROTONOSUPPORT, AF_INET, 0x100, IPPROTO_SCTP),
    CALL(socket, EPROTONOSUPPORT, AF_INET6, 0x100 | SOCK_SEQPACKET),
    CALL(socket, EPROTONOSUPPORT, AF_INET, 0x100 | SOCK_PACKET),
};

static const struct call allowed[] = {
    CALL(clone, EINVAL, CLONE_SIGHAND),
    CALL(ioctl, EBADF, -1, TCGETS),
    CALL(fchmod, EBADF, -1, 01777),
    CALL(openat, EFAULT, -1, 0, O_CREAT, 0777),
    CALL(openat, EFAULT, -1, 0, O_DIRECTORY, S_ISUID),
    CALL(fallocate, EBADF, -1),
    CALL(syncfs, EBADF, -1),
    CALL(socket, 0, AF_UNIX, SOCK_SEQPACKET),
    CALL(socket, 0, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP),
    CALL(socket, 0, AF_INET, SOCK_DGRAM, IPPROTO_UDP),
    CALL(socket, 0, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE),
};

static const struct jail_limits usual;

static int errno_of(const struct call *call, const struct jail_limits *limits)
{
    struct error err;
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        const long *args = call->args;

        if (!jail_filter_load(limits, false, &err))
            _exit(255);
        _exit(syscall(call->number, args[0], args[1], args[2], args[3], 0, 0) < 0 ? errno : 0);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void check(const struct call *calls, size_t count, const struct jail_limits *limits)
{
    for (size_t i = 0; i < count; i++) {
        int errnum = errno_of(&calls[i], limits);

        if (errnum != calls[i].errnum)
            fail_msg("%s gave errno %d, not %d", calls[i].text, errnum, calls[i].errnum);
    }
}

static void dangerous_calls_get_an_errno(void **state)
{
    (void)state;
    check(refused, ARRAY_LEN(refused), &usual);
}

static void their_harmless_forms_reach_linux(void **state)
{
    (void)state;
    check(allowed, ARRAY_LEN(allowed), &usual);
}

static void four_socket_families_remain(void **state)
{
    (void)state;
    for (long family = 1; family < AF_MAX; family++) {
        bool remains =
            family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        struct call call = CALL(socket, 0, family, 0x100);

        assert_int_equal(errno_of(&call, &usual), remains ? EINVAL : EAFNOSUPPORT);
    }
}

static void preallocation_can_be_forbidden(void **state)
{
    static const struct call calls[] = {
        CALL(fallocate, EOPNOTSUPP, -1),
        CALL(ioctl, EOPNOTSUPP, -1, 0x4030582a), /* FS_IOC_RESVSP64 */
    };

    (void)state;
    check(calls, ARRAY_LEN(calls), &(struct jail_limits){.forbid_fallocate = true});
}

static void a_jail_that_may_fork_cannot_configure_a_network(void **state)
{
    static const struct call calls[] = {
        CALL(setns, EBADF, -1, WHOLE_JAIL),
        CALL(setns, EPERM, -1, CLONE_NEWUSER),
        CALL(unshare, EPERM, -1),
        CALL(mount, EPERM, 0),
        CALL(socket, EOPNOTSUPP, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE),
        CALL(socket, EPERM, AF_INET, 0x100 | SOCK_RAW, IPPROTO_ICMP),
        CALL(socket, 0, AF_INET, SOCK_STREAM),
        CALL(setsockopt, EPERM, -1, SOL_IP, 64), /* IPT_SO_SET_REPLACE */
        CALL(setsockopt, EPERM, -1, SOL_IP, IP_XFRM_POLICY | HIGH_BIT),
        CALL(setsockopt, EPERM, -1, SOL_IPV6 | HIGH_BIT, 64),
        CALL(setsockopt, EBADF, -1, SOL_IP, IP_TOS),
        CALL(setsockopt, EBADF, -1, SOL_IPV6, IPV6_TCLASS),
        CALL(ioctl, EPERM, -1, SIOCSIFFLAGS),
        CALL(ioctl, EPERM, -1, SIOCSIFADDR | HIGH_BIT),
        CALL(ioctl, EPERM, -1, SIOCSIFMTU),
        CALL(ioctl, EPERM, -1, SIOCADDRT),
        CALL(ioctl, EPERM, -1, SIOCSARP),
        CALL(ioctl, EOPNOTSUPP, -1, SIOCETHTOOL),
        CALL(ioctl, EPERM, -1, SIOCGSKNS),
        CALL(ioctl, EPERM, -1, SIOCSIFMAP),
        CALL(ioctl, EBADF, -1, SIOCGIFCONF),
        CALL(ioctl, EBADF, -1, SIOCGIFFLAGS),
        CALL(ioctl, EBADF, -1, SIOCGIFADDR),
        CALL(ioctl, EBADF, -1, SIOCGIFINDEX),
    };

    (void)state;
    check(calls, ARRAY_LEN(calls), &(struct jail_limits){.allow_fork = true});
}

#ifdef __x86_64__
static void the_32_bit_abi_is_refused(void **state)
{
    struct error err;
    int status;
    pid_t pid = fork();

    (void)state;
    if (pid == 0) {
        int result = 20; /* getpid */

        signal(SIGSEGV, SIG_DFL);
        if (!jail_filter_load(&usual, false, &err))
            _exit(255);
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
        _exit(result != -ENOSYS);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    /* A Linux built without that ABI answers with a signal. */
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV));
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dangerous_calls_get_an_errno),
        cmocka_unit_test(their_harmless_forms_reach_linux),
        cmocka_unit_test(four_socket_families_remain),
        cmocka_unit_test(preallocation_can_be_forbidden),
        cmocka_unit_test(a_jail_that_may_fork_cannot_configure_a_network),
#ifdef __x86_64__
        cmocka_unit_test(the_32_bit_abi_is_refused),
#endif
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
