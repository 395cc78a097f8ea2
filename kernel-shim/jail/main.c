/* cellblock-jail: carries out one plan (see protocol/jail_plan.h) and exits. */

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
    if (given->count < 2 || given->count > 2 + JAIL_MAX_CGROUPS) {
        error_set(err, ERROR_INVALID,
                  "building a jail takes a pidfd, a socket and up to %d cgroups", JAIL_MAX_CGROUPS);
        return NULL;
    }

    struct jail_handles handles = {given->fds[0], given->fds[1], given->fds + 2, given->count - 2};
    pid_t pid = jail_build(plan, &handles, &returned->fds[0], err);

    if (pid < 0)
        return NULL;
    returned->count = 1;
    return json_pack("{si}", "pid", pid);
}

static json_t *attach(const struct jail_plan *plan, const struct rights *given, struct error *err)
{
    if (given->count != 1) {
        error_set(err, ERROR_INVALID, "attaching to a jail takes one pidfd");
        return NULL;
    }
    return jail_attach(plan, given->fds[0], err) ? json_object() : NULL;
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
        answer = plan.action == JAIL_BUILD ? build(&plan, &given, &returned, &err)
                                           : attach(&plan, &given, &err);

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
