/* cellblock-jail: carries out one plan (see protocol/ipc/jail_plan.h) and exits. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-shim/confine/identity.h"
#include "kernel-shim/jail/jail.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"

static json_t *build(const struct jail_plan *plan, const struct rights *given,
                     struct rights *returned, struct error *err)
{
    size_t first_cgroup = plan->is_nested ? 3 : 2;

    if (given->count < first_cgroup || given->count > first_cgroup + JAIL_MAX_CGROUPS) {
        error_set(err, ERROR_INVALID,
                  "building a jail takes a pidfd, a socket and up to %d cgroups", JAIL_MAX_CGROUPS);
        return NULL;
    }

    struct jail_handles handles = {.shim = given->fds[0],
                                   .init_socket = given->fds[1],
                                   .parent_init = plan->is_nested ? given->fds[2] : -1,
                                   .cgroups = given->fds + first_cgroup,
                                   .cgroup_count = given->count - first_cgroup};
    pid_t pid = jail_build(plan, &handles, &returned->fds[0], err);

    if (pid < 0)
        return NULL;
    returned->count = 1;
    return json_pack("{si}", "pid", pid);
}

static json_t *act(const struct jail_plan *plan, const struct rights *given,
                   struct rights *returned, struct error *err)
{
    bool done;

    if (plan->action == JAIL_BUILD)
        return build(plan, given, returned, err);
    if (plan->action == JAIL_OUTER) {
        returned->fds[0] = identity_create_outer(plan->host_id, plan->host_id_count, err);
        returned->count = done = returned->fds[0] >= 0;
    } else if (given->count != 1) {
        done = error_set(err, ERROR_INVALID, "that action takes one pidfd or namespace");
    } else if (plan->action == JAIL_ATTACH) {
        done = jail_attach(plan, given->fds[0], err);
    } else if (plan->action == JAIL_REFIT) {
        done = jail_refit(plan, given->fds[0], err);
    } else if (plan->action == JAIL_UNSEAL) {
        done = jail_unseal(plan, given->fds[0], err);
    } else {
        done = jail_become_template(plan, given->fds[0], err);
    }
    return done ? json_object() : NULL;
}

static bool serve(void)
{
    CLEANUP(jail_plan_clear) struct jail_plan plan = {0};
    CLEANUP(rights_close) struct rights given = {0};
    CLEANUP(rights_close) struct rights returned = {0};
    struct error err;
    AUTO_JSON json_t *request = packet_receive(JAIL_PLAN_FD, &given, &err);
    AUTO_JSON json_t *answer = NULL;

    if (request && jail_plan_from_json(request, &plan, &err) && identity_check(plan.host_id, &err))
        answer = act(&plan, &given, &returned, &err);

    bool done = answer != NULL;
    if (!done)
        answer = json_pack("{ss}", "error", err.message);
    if (packet_send(JAIL_PLAN_FD, answer, &returned, &err))
        return done;
    fprintf(stderr, "cellblock-jail, which only cellblock runs: %s\n", err.message);
    return false;
}

int main(void)
{
    /* Both are inherited: the jail's files need their modes, and its init must be waited for. */
    umask(022);
    signal(SIGCHLD, SIG_DFL);
    /* Exit handlers, LeakSanitizer's among them, cannot work from inside a jail's namespaces. */
    _exit(serve() ? EXIT_SUCCESS : EXIT_FAILURE);
}
