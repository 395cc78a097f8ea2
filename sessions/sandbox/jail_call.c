#include "sessions/sandbox/jail_call.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/base/watch.h"

struct jail_call {
    int pidfd;
    int socket;
    struct watch *watch;
    void (*done)(const json_t *answer, struct rights *rights, const struct error *err,
                 void *context);
    void *context;
};

json_t *jail_call_read_answer(int socket, struct rights *rights, struct error *err)
{
    AUTO_JSON json_t *answer = packet_receive(socket, rights, err);
    const char *refusal = json_string_value(json_object_get(answer, "error"));

    if (refusal)
        error_set(err, ERROR_FAILED, "%s", refusal);
    else if (!answer)
        error_wrap(err, "cellblock-jail gave no answer");
    return refusal ? NULL : TAKE(answer);
}

static void on_answer(void *context)
{
    struct jail_call *call = context;
    CLEANUP(rights_close) struct rights rights = {0};
    struct error err;
    AUTO_JSON json_t *answer = jail_call_read_answer(call->socket, &rights, &err);

    if (answer)
        fd_close(&call->pidfd);
    call->done(answer, answer ? &rights : NULL, answer ? NULL : &err, call->context);
}

int jail_call_spawn(const struct jail_plan *plan, const struct rights *rights, int *ours,
                    struct error *err)
{
    AUTO_JSON json_t *packet = jail_plan_to_json(plan);
    int pair[2];

    *ours = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return -1;
    }
    *ours = pair[0];

    AUTO_CLOSE int theirs = pair[1];
    struct child_plan child = {
        .helper = "cellblock-jail", .error_fd = -1, .fds = {theirs}, .fd_count = 1};
    return packet_send(*ours, packet, rights, err) ? child_spawn(&child, err) : -1;
}

struct jail_call *jail_call_start(struct event_base *loop, const struct jail_plan *plan,
                                  const struct rights *rights,
                                  void (*done)(const json_t *answer, struct rights *rights,
                                               const struct error *err, void *context),
                                  void *context, struct error *err)
{
    struct jail_call *call = alloc_zeroed(sizeof(*call));

    *call = (struct jail_call){.pidfd = -1, .socket = -1, .done = done, .context = context};
    call->pidfd = jail_call_spawn(plan, rights, &call->socket, err);
    if (call->pidfd < 0) {
        jail_call_free(call);
        return NULL;
    }
    call->watch = watch_readable(loop, call->socket, on_answer, call);
    return call;
}

void jail_call_free(struct jail_call *call)
{
    if (!call)
        return;
    child_kill(call->pidfd);
    fd_close(&call->pidfd);
    watch_free(call->watch);
    fd_close(&call->socket);
    free(call);
}
