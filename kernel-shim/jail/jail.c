#include "kernel-shim/jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/diagnosis.h"
#include "kernel-shim/confine/identity.h"
#include "kernel-shim/jail/guest_tree.h"
#include "kernel-shim/jail/layer.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/limits_view.h"
#include "kernel-shim/jail/mount_table.h"
#include "kernel-shim/jail/rlimits.h"
#include "kernel-shim/jail/steps.h"
#include "kernel-shim/jail/supervisor.h"
#include "protocol/base/fd.h"

static bool join(const struct jail_plan *plan, int fd, int namespaces, int parent_init,
                 struct error *err)
{
    struct nest nest = {fd, plan->owner_id ? plan->owner_id : plan->host_id, JAIL_UID};

    /* From the fork's user namespace, the parent's PID namespace is out of reach. */
    if (plan->is_nested) {
        if (!identity_join(&(struct nest){parent_init, nest.owner_id, JAIL_UID}, CLONE_NEWPID, err))
            return error_wrap(err, "enter the parent's jail");
        nest.owner_id = 0;
    }
    return identity_join(&nest, namespaces, err);
}

/* The caller of a build has room for two in `sources`: the jail's, and its guest's. */
static bool gather(const struct jail_plan *plan, struct sources *sources, struct error *err)
{
    if (plan->action != JAIL_BUILD || plan->guest.kind == ISOLATION_JAIL)
        return sources_gather(sources, plan, err);
    return guest_tree_gather_monitor(&sources[0], plan, err) &&
           sources_gather(&sources[1], plan, err);
}

/* Root can copy the host's mounts only while it is root. An ordinary user can do so only from a
 * mount namespace of its own, which it can make only in the session's user namespace. */
static bool gather_and_join(const struct jail_plan *plan, int fd, int namespaces, int parent_init,
                            struct sources *sources, struct error *err)
{
    if (plan->host_id != 0)
        return gather(plan, sources, err) && join(plan, fd, namespaces, parent_init, err);
    if (!join(plan, fd, namespaces, parent_init, err))
        return false;
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "create a mount namespace");
    return gather(plan, sources, err);
}

/* Only a process within the parent's PID namespace can nest one in it, so a child carries on from
 * here. The parent's jail sees that child and the new init while they still hold the host's files.
 * They are undumpable, which closes /proc/PID/root and fd to all in the session's namespaces. */
static bool descend(struct error *err)
{
    pid_t child = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? -1 : fork();
    int status;

    if (child < 0)
        return error_errno(err, "enter the parent's PID namespace");
    if (child > 0)
        _exit(waitpid(child, &status, 0) == child && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 || error_errno(err, "follow the helper");
}

/* `report` carries one byte from a ready init, or an error from a step that failed. */
static bool await_init(int report, struct error *err)
{
    ssize_t len = TEMP_FAILURE_RETRY(read(report, err, sizeof(*err)));

    err->message[sizeof(err->message) - 1] = '\0';
    if (len != 1 && len != sizeof(*err))
        error_set(err, ERROR_FAILED, "the jail's init ended as it started");
    return len == 1;
}

static pid_t start_init(struct jail_build *build, int *init_pidfd, struct error *err)
{
    int ends[2];

    if (unshare(CLONE_NEWPID) < 0 || pipe2(ends, O_CLOEXEC) < 0) {
        error_errno(err, "create a PID namespace");
        return -1;
    }

    AUTO_CLOSE int report = ends[0];
    build->report = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        steps_run(build);
    fd_close(&build->report);
    if (pid < 0) {
        error_errno(err, "start the jail's init");
        return -1;
    }

    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 ? error_errno(err, "open a pidfd") : await_init(report, err)) {
        *init_pidfd = fd_take(&pidfd);
        return pid;
    }
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return -1;
}

pid_t jail_build(const struct jail_plan *plan, const struct jail_handles *handles, int *init_pidfd,
                 struct error *err)
{
    struct sources sources[2] = {{.init = -1}, {.init = -1}};
    AUTO_CLOSE int supervisor = supervisor_start(plan, err);
    struct jail_build build = {.plan = plan,
                               .handles = handles,
                               .sources = &sources[0],
                               .guests_sources = &sources[1],
                               .supervisor = supervisor,
                               .root = -1};
    struct host_facts facts = host_facts_read(); /* while the host's files are in reach */
    pid_t pid = -1;

    if (supervisor >= 0 &&
        gather_and_join(plan, handles->shim, CLONE_NEWNET, handles->parent_init, sources, err) &&
        supervisor_join_namespace(supervisor, err) && steps_build_tree(&build, err) &&
        (!plan->is_nested || descend(err)))
        pid = start_init(&build, init_pidfd, err);
    /* The shim has its namespaces already, so other errors are the plan's and not the host's. */
    if (pid < 0 && (err->errnum == EPERM || err->errnum == ENOSYS)) {
        facts.is_root = plan->host_id != 0;
        host_explain(&facts, err);
    }
    sources_clear(&sources[0]);
    sources_clear(&sources[1]);
    return pid;
}

/* This process never enters the jail's PID namespace, so nothing in there can see it. */
bool jail_attach(const struct jail_plan *plan, int init_pidfd, struct error *err)
{
    CLEANUP(sources_clear) struct sources sources = {.init = -1};
    AUTO_CLOSE int proc_self = open("/proc/self", O_PATH | O_CLOEXEC);

    if (!gather_and_join(plan, init_pidfd, 0, -1, &sources, err) ||
        !mount_table_enter_tree(init_pidfd, err))
        return false;

    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open the jail's root");

    AUTO_CLOSE int tree =
        open(plan->guest.kind == ISOLATION_JAIL ? "/" : GUEST_TREE, O_PATH | O_CLOEXEC);
    return sources_place(&sources, tree, err) && mount_table_update(root, proc_self, err);
}

bool jail_refit(const struct jail_plan *plan, int init_pidfd, struct error *err)
{
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);

    if (!join(plan, init_pidfd, 0, -1, err) ||
        !rlimits_change(proc, init_pidfd, &plan->limits, err) ||
        !mount_table_enter_tree(init_pidfd, err))
        return false;

    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    if (root < 0)
        return error_errno(err, "open the jail's root");
    return layout_resize(root, plan->tmp_bytes, err) &&
           limits_view_update(root, &plan->limits, err);
}

bool jail_unseal(const struct jail_plan *plan, int init_pidfd, struct error *err)
{
    CLEANUP(sources_clear) struct sources sources = {.init = -1};
    AUTO_CLOSE int proc_self = open("/proc/self", O_PATH | O_CLOEXEC);

    return gather_and_join(plan, init_pidfd, 0, -1, &sources, err) &&
           mount_table_enter_tree(init_pidfd, err) && layer_add(plan, &sources, proc_self, err);
}

bool jail_become_template(const struct jail_plan *plan, int outer, struct error *err)
{
    CLEANUP(sources_clear) struct sources sources = {.init = -1};

    if (plan->argv.count == 0 || plan->env.count == 0)
        return error_set(err, ERROR_INVALID, "a template needs a program and its variables");
    return gather_and_join(plan, outer, 0, -1, &sources, err) &&
           steps_run_template(&(struct jail_build){.plan = plan, .sources = &sources, .root = -1},
                              err);
}
