#include "kernel-shim/jail/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernel-shim/confine/jail_filter.h"
#include "kernel-shim/confine/loopback.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/confine/privileges.h"
#include "kernel-shim/init/requests.h"
#include "kernel-shim/jail/guest_tree.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/limits_view.h"
#include "kernel-shim/jail/rlimits.h"
#include "kernel-shim/jail/rootfs.h"
#include "kernel-shim/jail/supervisor.h"
#include "kernel-shim/jail/trust.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

static bool has_guest(const struct jail_build *build)
{
    return build->plan->guest.kind != ISOLATION_JAIL;
}

static bool join_cgroups(struct jail_build *build, struct error *err)
{
    for (size_t i = 0; i < build->handles->cgroup_count; i++) {
        if (!fd_write_all(build->handles->cgroups[i], BYTES("0"), err))
            return false;
    }
    return true;
}

static bool make_mount_namespaces(struct jail_build *build, struct error *err)
{
    return mount_table_make_namespaces(&build->table, err);
}

static bool make_mount_namespace(struct jail_build *build, struct error *err)
{
    return unshare(CLONE_NEWNS) == 0 || error_errno(err, "unshare");
}

static bool make_namespaces(struct jail_build *build, struct error *err)
{
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0)
        return error_errno(err, "unshare");
    if (sethostname(LAYOUT_HOSTNAME, strlen(LAYOUT_HOSTNAME)) < 0 || setdomainname("", 0) < 0)
        return error_errno(err, "set the host name");
    return true;
}

static bool make_root(struct jail_build *build, struct error *err)
{
    build->root = mount_fd_new_root(err);
    return build->root >= 0;
}

static bool pin_directories(struct jail_build *build, struct error *err)
{
    return layout_pin(build->root, &build->pins, err);
}

static bool seal_directories(struct jail_build *build, struct error *err)
{
    return layout_seal_pins(&build->pins, err);
}

static bool fill_root(struct jail_build *build, struct error *err)
{
    return layout_fill(build->root, build->plan->tmp_bytes, err) &&
           mount_list_place(&build->sources->system, build->root, err) &&
           gpu_view_place(&build->sources->gpus, build->root, err);
}

static bool trust_authority(struct jail_build *build, struct error *err)
{
    return has_guest(build) || trust_fill(build->root, build->plan, err);
}

static bool borrow_proc(struct jail_build *build, struct error *err)
{
    return layout_borrow_proc(build->root, err);
}

static bool mount_proc(struct jail_build *build, struct error *err)
{
    return layout_mount_proc(build->root, err) &&
           gpu_view_cover_proc(&build->sources->gpus, build->root, err) &&
           limits_view_cover_proc(build->root, &build->plan->limits, err);
}

static bool reopen_root(struct jail_build *build, struct error *err)
{
    build->writable_root = mount_fd_copy_writable(build->root, err);
    return build->writable_root >= 0;
}

static bool show_limits(struct jail_build *build, struct error *err)
{
    return limits_view_fill(build->root, &build->plan->limits, err);
}

/* A process can be under only one filter with a listener, and some containers have used it. */
static bool submit_to_supervisor(struct jail_build *build, struct error *err)
{
    struct sockaddr_un address = {AF_UNIX, "." JAIL_PYTHON_SITE "/supervisor"};
    AUTO_CLOSE int inbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (inbox < 0 || fchdir(build->writable_root) < 0 || bind(inbox, &address, sizeof(address)) < 0)
        return error_errno(err, "make its inbox");

    AUTO_CLOSE int listener = jail_filter_load_supervised(&build->plan->limits, err);
    build->is_supervised = listener >= 0;
    return build->is_supervised ? supervisor_begin(build->supervisor, listener, inbox, err)
                                : err->errnum == EBUSY;
}

/* Python has no other way to know the number of the system call that gives a listener. */
static bool leave_supervised_filter(struct jail_build *build, struct error *err)
{
    AUTO_FREE char *filter = jail_filter_export_supervised(&build->plan->limits, err);
    AUTO_FREE char *text = filter ? alloc_format("%d %s", SYS_seccomp, filter) : NULL;

    return text &&
           rootfs_add_file(build->writable_root, JAIL_PYTHON_SITE "/supervised-filter", text, err);
}

static bool leave_filters(struct jail_build *build, struct error *err)
{
    AUTO_FREE char *filter =
        jail_filter_export_particular(&build->plan->limits, build->is_supervised, err);

    return filter &&
           rootfs_add_file(build->writable_root, JAIL_PYTHON_SITE "/filter", filter, err) &&
           (!build->is_supervised || leave_supervised_filter(build, err));
}

static bool add_mounts(struct jail_build *build, struct error *err)
{
    return sources_place(build->sources, build->root, err) &&
           (!has_guest(build) ||
            guest_tree_build(build->root, build->plan, build->guests_sources, err));
}

static bool describe_guest(struct jail_build *build, struct error *err)
{
    return !has_guest(build) || (build->settings = guest_tree_settings(build->plan, err)) != NULL;
}

static bool enter_root(struct jail_build *build, struct error *err)
{
    return mount_fd_enter_root(build->root, err);
}

static bool copy_mounts(struct jail_build *build, struct error *err)
{
    return mount_table_copy(&build->table, build->root, err);
}

static bool hide_mount_table(struct jail_build *build, struct error *err)
{
    return mount_table_hide(&build->table, build->root, err);
}

static bool enter_empty_namespace(struct jail_build *build, struct error *err)
{
    return mount_table_enter_empty(&build->table, build->root, err);
}

static bool reset_signals(struct jail_build *build, struct error *err)
{
    /* Zeros mean SIG_DFL. glibc's sigaction refuses its own two signals, which posix_spawn
     * leaves ignored. */
    static const unsigned long default_action[8];
    sigset_t none;

    (void)build;
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 || error_errno(err, "unblock signals");
}

static bool leave_session(struct jail_build *build, struct error *err)
{
    return reset_signals(build, err) && (setsid() >= 0 || error_errno(err, "start a session"));
}

static bool lift(int *fd)
{
    int lifted = fcntl(*fd, F_DUPFD_CLOEXEC, INIT_READY_FD + 1);

    if (lifted >= 0)
        *fd = lifted;
    return lifted >= 0;
}

static bool arrange_descriptors(struct jail_build *build, struct error *err)
{
    int socket = build->handles->init_socket;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    /* Any of these may sit on a number that is about to be overwritten. */
    build->init = build->sources->init;
    if (null < 0 || !lift(&null) || !lift(&socket) || !lift(&build->report) || !lift(&build->init))
        return error_errno(err, "copy");
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_CLOEXEC) < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 ||
        dup2(socket, INIT_SOCKET_FD) < 0 || dup2(build->report, INIT_READY_FD) < 0)
        return error_errno(err, "renumber");
    return true;
}

/* A machine's memory is a file, and its file servers hold one open for each that the guest knows.
 */
static bool set_limits(struct jail_build *build, struct error *err)
{
    struct jail_limits limits = build->plan->limits;

    if (has_guest(build))
        limits.file_bytes = limits.open_files = 0;
    return rlimits_take(&limits, err);
}

/* Linux may refuse a fork its user namespace if its root is not that of its mount namespace, unless
 * it could change that root anyway. */
static bool drop_privileges(struct jail_build *build, struct error *err)
{
    return privileges_pass_on(build->plan->limits.allow_fork ? 1U << CAP_SYS_CHROOT : 0, err);
}

static bool load_filter(struct jail_build *build, struct error *err)
{
    return jail_filter_load(&build->plan->limits, build->is_supervised, err);
}

static bool become_init(struct jail_build *build, struct error *err)
{
    char *argv[] = {"cellblock-init", NULL};
    char *no_variables[] = {NULL};

    if (has_guest(build))
        execve(GUEST_PROGRAMS "/cellblock-relay",
               (char *[]){"cellblock-relay", build->settings, NULL}, no_variables);
    else
        syscall(SYS_execveat, build->init, "", argv, no_variables, AT_EMPTY_PATH);
    return error_errno(err, errno == EACCES ? "it must be executable by every user" : "execveat");
}

static bool make_network(struct jail_build *build, struct error *err)
{
    return (unshare(CLONE_NEWNET) == 0 || error_errno(err, "unshare")) && loopback_raise(err);
}

/* A /proc cannot be mounted without a PID namespace; the sources hold what imports read of one.
 * psutil looks under the process's number to learn what Linux offers. */
static bool imitate_proc(struct jail_build *build, struct error *err)
{
    AUTO_FREE char *own = alloc_format("/proc/%d", getpid());

    return rootfs_add_link(build->root, own, "self", err) &&
           rootfs_add_file(build->root, "/proc/meminfo", "", err) &&
           limits_view_cover_proc(build->root, &build->plan->limits, err);
}

static bool confine_template(struct jail_build *build, struct error *err)
{
    if (syscall(SYS_close_range, JAIL_PLAN_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
        dup2(STDOUT_FILENO, STDERR_FILENO) < 0 || chdir(JAIL_HOME) < 0)
        return error_errno(err, "leave the gateway");
    return privileges_pass_on(build->plan->host_id ? 1U << CAP_SETUID | 1U << CAP_SETGID : 0,
                              err) &&
           jail_filter_load_common(err);
}

static bool become_template(struct jail_build *build, struct error *err)
{
    environ = build->plan->env.items;
    execvp(build->plan->argv.items[0], build->plan->argv.items);
    return error_errno(err, "%s", build->plan->argv.items[0]);
}

struct step {
    const char *name;
    bool (*run)(struct jail_build *build, struct error *err);
};

static const struct step tree_steps[] = {
    {"make mount namespaces", make_mount_namespaces},
    {"make the root", make_root},
    {"pin its own directories", pin_directories},
    {"fill the root", fill_root},
    {"show limits", show_limits},
    {"trust the session's authority", trust_authority},
    {"add mounts", add_mounts},
    {"seal its own directories", seal_directories},
    {"copy the mounts", copy_mounts},
    {"borrow /proc", borrow_proc},
    {"enter the root", enter_root},
    {"hide the mount table", hide_mount_table},
};

static const struct step jail_steps[] = {
    {"join cgroups", join_cgroups}, /* first: they become the root of the cgroup namespace */
    {"make namespaces", make_namespaces},
    {"mount /proc", mount_proc},
    {"reopen the root", reopen_root},
    {"submit to the supervisor", submit_to_supervisor},
    {"leave the filters for forks", leave_filters},
    {"describe the guest", describe_guest},
    {"enter the empty mount namespace", enter_empty_namespace},
    {"leave the gateway's session", leave_session},
    {"arrange descriptors", arrange_descriptors},
    {"set limits", set_limits},
    {"drop privileges", drop_privileges},
    {"load the seccomp filter", load_filter}, /* refuses most of the calls made above */
    {"run cellblock-init", become_init},
};

static const struct step template_steps[] = {
    {"make a mount namespace", make_mount_namespace},
    {"make namespaces", make_namespaces},
    {"make a network", make_network},
    {"make the root", make_root},
    {"fill the root", fill_root},
    {"show limits", show_limits},
    {"imitate /proc", imitate_proc},
    {"add mounts", add_mounts},
    {"enter the root", enter_root},
    {"leave the gateway's signals", reset_signals},
    {"confine the template", confine_template},
    {"run the template", become_template},
};

static bool run(const struct step *steps, size_t count, struct jail_build *build, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!steps[i].run(build, err))
            return error_wrap(err, "%s", steps[i].name);
    }
    return true;
}

bool steps_build_tree(struct jail_build *build, struct error *err)
{
    return run(tree_steps, ARRAY_LEN(tree_steps), build, err);
}

bool steps_run_template(struct jail_build *build, struct error *err)
{
    return run(template_steps, ARRAY_LEN(template_steps), build, err);
}

void steps_run(struct jail_build *build)
{
    struct error err = {0};

    run(jail_steps, ARRAY_LEN(jail_steps), build, &err);
    fd_write_all(build->report, (struct bytes){(const char *)&err, sizeof(err)},
                 &(struct error){0});
    _exit(EXIT_FAILURE);
}
