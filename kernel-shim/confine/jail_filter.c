#include "kernel-shim/confine/jail_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "host/filter.h"
#include "protocol/base/alloc.h"

enum {
    TEMPORARY_FILE = O_TMPFILE & ~O_DIRECTORY,
    JAIL_NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                      CLONE_NEWUTS | CLONE_NEWCGROUP,
    SOCKET_TYPE_BITS = 0xf,
    FIREWALL_OPTIONS = 64, /* and above them, those of multicast routing and load balancing */
};

/* clone3 and openat2 are left out because their arguments lie in memory, which a filter cannot
 * read. Callers fall back to clone and openat. */
static const struct filter_rule calls[] = {
    /* Descriptors */
    {.calls = "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek "
              "close close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee "
              "copy_file_range fsync fdatasync sync syncfs sync_file_range fadvise64 readahead "
              "io_setup io_destroy io_submit io_cancel io_getevents"},
    /* Files */
    {.calls = "open openat creat stat fstat lstat newfstatat statx statfs fstatfs access "
              "faccessat faccessat2 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
              "mknod mknodat rename renameat renameat2 link linkat unlink unlinkat symlink "
              "symlinkat readlink readlinkat chmod fchmod fchmodat chown fchown lchown fchownat "
              "umask truncate ftruncate fallocate utime utimes futimesat utimensat getxattr "
              "lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr "
              "removexattr lremovexattr fremovexattr"},
    /* Waiting */
    {.calls = "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait "
              "epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 "
              "inotify_add_watch inotify_rm_watch futex restart_syscall"},
    /* Memory */
    {.calls = "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock "
              "mlockall munlockall membarrier memfd_create get_mempolicy set_mempolicy mbind "
              "pkey_alloc pkey_free pkey_mprotect"},
    /* Processes and threads */
    {.calls = "clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid "
              "getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq prctl "
              "arch_prctl personality pidfd_open getrlimit setrlimit prlimit64 getrusage times"},
    /* Scheduling */
    {.calls = "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
              "sched_getscheduler sched_setscheduler sched_getattr sched_setattr "
              "sched_get_priority_max sched_get_priority_min sched_rr_get_interval getpriority "
              "setpriority ioprio_get ioprio_set getcpu"},
    /* Identity: with one id mapped, the setters can change nothing. */
    {.calls = "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid "
              "setregid setresuid setresgid setfsuid setfsgid setgroups capget capset"},
    /* Signals */
    {.calls = "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn "
              "rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo "
              "sigaltstack signalfd signalfd4 pause"},
    /* Time */
    {.calls = "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm "
              "getitimer setitimer timer_create timer_delete timer_gettime timer_settime "
              "timer_getoverrun timerfd_create timerfd_gettime timerfd_settime"},
    /* Sockets */
    {.calls = "socket socketpair bind listen accept accept4 connect shutdown getsockname "
              "getpeername getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg "
              "recvmmsg"},
    /* Messages and shared memory, within the jail's own IPC namespace */
    {.calls = "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv "
              "msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    /* The system, and confining oneself further */
    {.calls = "uname sysinfo getrandom seccomp landlock_create_ruleset landlock_add_rule "
              "landlock_restrict_self"},
    {.calls = "setns chroot"}, /* see `joining` */

    {.calls = "unshare mount umount2 pivot_root fsopen fsconfig fsmount fspick "
              "open_tree move_mount mount_setattr bpf io_uring_setup io_uring_enter "
              "io_uring_register add_key request_key keyctl ptrace process_vm_readv "
              "process_vm_writev pidfd_getfd kcmp perf_event_open userfaultfd open_by_handle_at "
              "init_module finit_module delete_module kexec_load reboot swapon swapoff syslog "
              "sethostname setdomainname settimeofday clock_settime",
     .answer = EPERM},
};

/* libseccomp cannot say "allowed, except when", so the exceptions are a filter of their own. */
static const struct filter_rule exceptions[] = {
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWUSER)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWNS)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWPID)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWNET)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWIPC)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWUTS)}},
    {"clone", EPERM, {ARG_HAS(0, CLONE_NEWCGROUP)}},

    /* A seed's child joins a whole jail at once. */
    {"setns", EPERM, {ARG_IS_NOT(1, JAIL_NAMESPACES)}},

    /* Typing into a terminal, and loading a line discipline. */
    {"ioctl", EPERM, {ARG_INT_IS(1, TIOCSTI)}},
    {"ioctl", EPERM, {ARG_INT_IS(1, TIOCLINUX)}},
    {"ioctl", EPERM, {ARG_INT_IS(1, TIOCSETD)}},

    /* Init has the same uid, so a kernel could otherwise end it with a limit. */
    {"prlimit64", EPERM, {ARG_INT_IS(0, 1), ARG_IS_NOT(2, 0)}},

    /* On an idmapped mount, such a file would be setuid to its owner on the host. For chmod, see
     * `setuid_modes` and `setgid_modes`. */
    {"creat mknod", EPERM, {ARG_HAS(1, S_ISUID)}},
    {"creat mknod", EPERM, {ARG_HAS(1, S_ISGID)}},
    {"mknodat", EPERM, {ARG_HAS(2, S_ISUID)}},
    {"mknodat", EPERM, {ARG_HAS(2, S_ISGID)}},
    {"open", EPERM, {ARG_HAS(1, O_CREAT), ARG_HAS(2, S_ISUID)}},
    {"open", EPERM, {ARG_HAS(1, O_CREAT), ARG_HAS(2, S_ISGID)}},
    {"open", EPERM, {ARG_HAS(1, TEMPORARY_FILE), ARG_HAS(2, S_ISUID)}},
    {"open", EPERM, {ARG_HAS(1, TEMPORARY_FILE), ARG_HAS(2, S_ISGID)}},
    {"openat", EPERM, {ARG_HAS(2, O_CREAT), ARG_HAS(3, S_ISUID)}},
    {"openat", EPERM, {ARG_HAS(2, O_CREAT), ARG_HAS(3, S_ISGID)}},
    {"openat", EPERM, {ARG_HAS(2, TEMPORARY_FILE), ARG_HAS(3, S_ISUID)}},
    {"openat", EPERM, {ARG_HAS(2, TEMPORARY_FILE), ARG_HAS(3, S_ISGID)}},

    /* Of the families, these leave unix (1), IPv4 (2), IPv6 (10) and netlink (16). */
    {"socket", EAFNOSUPPORT, {ARG_IS(0, 3)}},
    {"socket", EAFNOSUPPORT, {ARG_BITS(0, 0xfc, 4)}}, /* 4 to 7 */
    {"socket", EAFNOSUPPORT, {ARG_BITS(0, 0xfe, 8)}}, /* 8 and 9 */
    {"socket", EAFNOSUPPORT, {ARG_IS(0, 11)}},
    {"socket", EAFNOSUPPORT, {ARG_BITS(0, 0xfc, 12)}}, /* 12 to 15 */
    {"socket", EAFNOSUPPORT, {ARG_ABOVE(0, AF_NETLINK)}},
    {"socketpair", EAFNOSUPPORT, {ARG_IS_NOT(0, AF_UNIX)}},

    /* getifaddrs needs routing netlink. The others would load SCTP, DCCP, MPTCP and the like. */
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_NETLINK), ARG_IS_NOT(2, NETLINK_ROUTE)}},
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET), ARG_ABOVE(2, IPPROTO_UDP)}},
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET6), ARG_ABOVE(2, IPPROTO_UDP)}},
    /* Types from 4 up, which follow stream, datagram and raw. */
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET), ARG_HAS(1, 4)}},
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET), ARG_HAS(1, 8)}},
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET6), ARG_HAS(1, 4)}},
    {"socket", EPROTONOSUPPORT, {ARG_IS(0, AF_INET6), ARG_HAS(1, 8)}},
};

/* glibc's posix_fallocate answers this errno by writing the blocks itself. The ioctls are
 * FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE, which reach fallocate on any file system
 * and have no public header. */
static const struct filter_rule preallocation[] = {
    {.calls = "fallocate", .answer = EOPNOTSUPP},
    {"ioctl", EOPNOTSUPP, {ARG_INT_IS(1, _IOW('X', 40, char[48]))}},
    {"ioctl", EOPNOTSUPP, {ARG_INT_IS(1, _IOW('X', 42, char[48]))}},
    {"ioctl", EOPNOTSUPP, {ARG_INT_IS(1, _IOW('X', 57, char[48]))}},
};

/* Among the exceptions or, with `drops_setuid`, for the supervisor. */
static const struct filter_rule setuid_modes[] = {
    {"chmod fchmod", EPERM, {ARG_HAS(1, S_ISUID)}},
    {"fchmodat", EPERM, {ARG_HAS(2, S_ISUID)}},
};

static const struct filter_rule joining[] = {{.calls = "setns chroot", .answer = EPERM}};

/* The next two go to the supervisor, and have these answers only where there can be none.
 *
 * A filter cannot tell a directory, which may be setgid, from a file. */
static const struct filter_rule setgid_modes[] = {
    {"chmod fchmod", EPERM, {ARG_HAS(1, S_ISGID)}},
    {"fchmodat", EPERM, {ARG_HAS(2, S_ISGID)}},
};

/* Nor a netlink message that lists interfaces from one that adds a queueing discipline. libzmq
 * accepts this errno. */
static const struct filter_rule netlink[] = {
    {"socket", EOPNOTSUPP, {ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE)}},
};

/* What a template's child does on its way into a jail, and nothing may do from there. If the
 * supervisor died, a later filter's listener could let its calls through. */
static const struct filter_rule entering[] = {
    {"seccomp", EPERM, {ARG_HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
};

/* Where it stands in for a cgroup, the soft limit is the session's: see jail/rlimits.h. */
static const struct filter_rule process_limit[] = {
    {"setrlimit", EPERM, {ARG_INT_IS(0, RLIMIT_NPROC)}},
    {"prlimit64", EPERM, {ARG_INT_IS(1, RLIMIT_NPROC), ARG_IS_NOT(2, 0)}},
};

#define SOCKET_OPTIONS "getsockopt setsockopt"

/* What else CAP_NET_ADMIN and CAP_NET_RAW would open up. */
static const struct filter_rule network_setup[] = {
    {"socket", EPERM, {ARG_IS(0, AF_INET), ARG_BITS(1, SOCKET_TYPE_BITS, SOCK_RAW)}},
    {"socket", EPERM, {ARG_IS(0, AF_INET6), ARG_BITS(1, SOCKET_TYPE_BITS, SOCK_RAW)}},

    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IP), ARG_ABOVE(2, FIREWALL_OPTIONS - 1)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IP), ARG_IS(2, IP_IPSEC_POLICY)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IP), ARG_IS(2, IP_XFRM_POLICY)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IPV6), ARG_ABOVE(2, IPV6_TCLASS)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IPV6), ARG_IS(2, FIREWALL_OPTIONS)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IPV6), ARG_IS(2, FIREWALL_OPTIONS + 1)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IPV6), ARG_IS(2, IPV6_IPSEC_POLICY)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_IPV6), ARG_IS(2, IPV6_XFRM_POLICY)}},
    {SOCKET_OPTIONS, EPERM, {ARG_INT_IS(1, SOL_TCP), ARG_INT_IS(2, TCP_REPAIR)}},

    /* The ioctls that change routes and interfaces lie between those that read them. */
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffff8, 0x8908)}},         /* routes */
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffff5, SIOCSIFFLAGS)}},   /* 14, 16, 1c and 1e */
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffffd, SIOCSIFDSTADDR)}}, /* 18 and 1a */
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffff9, SIOCSIFMEM)}},     /* 20, 22, 24 and 26 */
    {"ioctl", EPERM, {ARG_INT_IS(1, SIOCSIFNAME)}},
    {"ioctl", EPERM, {ARG_INT_IS(1, SIOCADDMULTI)}},
    {"ioctl", EPERM, {ARG_INT_IS(1, SIOCDELMULTI)}},
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffffc, SIOCSIFPFLAGS)}}, /* 34 to 37 */
    /* 40 to 47, with SIOCETHTOOL: psutil expects the answer that a loopback interface gives. */
    {"ioctl", EOPNOTSUPP, {ARG_BITS(1, 0xfffffff8, SIOCGIFBR)}},
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffff8, SIOCGMIIREG)}}, /* 48 to 4f */
    {"ioctl", EPERM, {ARG_BITS(1, 0xfffffff0, 0x8950)}},      /* ARP */
    {"ioctl", EPERM, {ARG_BITS(1, 0xffffffe0, SIOCDRARP)}},   /* 60 to 7f */
    {"ioctl", EPERM, {ARG_BITS(1, 0xffffff80, SIOCADDDLCI)}}, /* 80 to ff */
};

struct particular {
    struct filter_rule rules[ARRAY_LEN(preallocation) + ARRAY_LEN(network_setup) +
                             ARRAY_LEN(setgid_modes) + ARRAY_LEN(setuid_modes) +
                             ARRAY_LEN(netlink) + ARRAY_LEN(entering) + ARRAY_LEN(process_limit)];
    size_t count;
};

static void include(struct particular *part, const struct filter_rule *rules, size_t count)
{
    memcpy(part->rules + part->count, rules, count * sizeof(*rules));
    part->count += count;
}

static struct particular choose_delicate(const struct jail_limits *limits)
{
    struct particular part = {.count = 0};

    include(&part, setgid_modes, ARRAY_LEN(setgid_modes));
    if (limits->drops_setuid)
        include(&part, setuid_modes, ARRAY_LEN(setuid_modes));
    if (limits->allow_fork)
        include(&part, netlink, ARRAY_LEN(netlink));
    return part;
}

static struct particular choose_supervised(const struct jail_limits *limits)
{
    struct particular part = choose_delicate(limits);

    for (size_t i = 0; i < part.count; i++)
        part.rules[i].answer = FILTER_ASK;
    return part;
}

int jail_filter_load_supervised(const struct jail_limits *limits, struct error *err)
{
    struct particular part = choose_supervised(limits);

    return filter_load_asking(part.rules, part.count, err);
}

char *jail_filter_export_supervised(const struct jail_limits *limits, struct error *err)
{
    struct particular part = choose_supervised(limits);

    return filter_export(part.rules, part.count, FILTER_ALLOW, err);
}

static struct particular choose(const struct jail_limits *limits, bool is_supervised)
{
    struct particular part =
        is_supervised ? (struct particular){.count = 0} : choose_delicate(limits);

    include(&part, entering, ARRAY_LEN(entering));
    if (limits->processes > 0)
        include(&part, process_limit, ARRAY_LEN(process_limit));
    if (limits->forbid_fallocate)
        include(&part, preallocation, ARRAY_LEN(preallocation));
    if (limits->allow_fork)
        include(&part, network_setup, ARRAY_LEN(network_setup));
    else
        include(&part, joining, ARRAY_LEN(joining));
    return part;
}

char *jail_filter_export_particular(const struct jail_limits *limits, bool is_supervised,
                                    struct error *err)
{
    struct particular part = choose(limits, is_supervised);

    return filter_export(part.rules, part.count, FILTER_ALLOW, err);
}

static bool load_common(bool refuses_setuid, struct error *err)
{
    struct filter_rule rules[ARRAY_LEN(exceptions) + ARRAY_LEN(setuid_modes)];

    memcpy(rules, exceptions, sizeof(exceptions));
    memcpy(rules + ARRAY_LEN(exceptions), setuid_modes, sizeof(setuid_modes));
    return filter_load(rules, refuses_setuid ? ARRAY_LEN(rules) : ARRAY_LEN(exceptions),
                       FILTER_ALLOW, err) &&
           filter_load(calls, ARRAY_LEN(calls), ENOSYS, err);
}

static bool add_export(struct string_list *filters, const struct filter_rule *rules, size_t count,
                       int otherwise, struct error *err)
{
    AUTO_FREE char *filter = filter_export(rules, count, otherwise, err);

    if (filter)
        string_list_add(filters, filter);
    return filter != NULL;
}

bool jail_filter_export_for_guest(const struct jail_limits *limits, struct string_list *filters,
                                  struct error *err)
{
    struct particular part =
        choose(&(struct jail_limits){.forbid_fallocate = limits->forbid_fallocate}, true);

    if (!limits->drops_setuid)
        include(&part, setuid_modes, ARRAY_LEN(setuid_modes));
    return add_export(filters, part.rules, part.count, FILTER_ALLOW, err) &&
           add_export(filters, exceptions, ARRAY_LEN(exceptions), FILTER_ALLOW, err) &&
           add_export(filters, calls, ARRAY_LEN(calls), ENOSYS, err);
}

bool jail_filter_load_common(struct error *err)
{
    return load_common(true, err);
}

bool jail_filter_load(const struct jail_limits *limits, bool is_supervised, struct error *err)
{
    struct particular part = choose(limits, is_supervised);

    return filter_load(part.rules, part.count, FILTER_ALLOW, err) &&
           load_common(!limits->drops_setuid, err);
}
