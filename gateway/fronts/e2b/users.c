#include "gateway/fronts/e2b/users.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/lease.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"

#define ROOT "root"
#define SUDO "sudo"

/* Empty if it names none. An RPC names its user as a Basic login with no password. */
static char *read_name(const struct http_request *request)
{
    const char *login = http_request_header(request, "Authorization");
    const char *user = http_request_query(request, "username");
    AUTO_BUFFER struct buffer decoded = {0};

    if (!user && login && strncasecmp(login, "Basic ", strlen("Basic ")) == 0 &&
        base64_decode(bytes_of(login + strlen("Basic ")), &decoded))
        user = buffer_bytes(&decoded).data;
    return user ? alloc_substring(user, strcspn(user, ":")) : alloc_string("");
}

bool user_check(const struct http_request *request, struct error *err)
{
    AUTO_FREE char *name = read_name(request);

    return !name[0] || strcmp(name, JAIL_USER) == 0 || strcmp(name, ROOT) == 0 ||
           error_set(err, ERROR_UNSUPPORTED,
                     "the user \"%.64s\" is not supported by cellblock: use \"" JAIL_USER
                     "\" or \"" ROOT "\"",
                     name);
}

bool user_is_root(const struct call *call)
{
    const struct lease *lease = call->subject;
    AUTO_FREE char *name = read_name(call->request);

    return name[0] ? strcmp(name, ROOT) == 0 : lease->terms.is_root;
}

const char *user_home(const struct call *call)
{
    return user_is_root(call) ? JAIL_ROOT_HOME : JAIL_HOME;
}

const char *user_workdir(const struct call *call)
{
    const struct lease *lease = call->subject;

    return lease->terms.workdir[0] ? lease->terms.workdir : user_home(call);
}

/* A false alarm costs only an unsealing. */
bool user_calls_sudo(const char *text)
{
    for (const char *at = text; (at = strstr(at, SUDO)); at++) {
        unsigned char before = at > text ? (unsigned char)at[-1] : ' ';
        char after = at[strlen(SUDO)];

        if (!isalnum(before) && !strchr("_-./", before) && after && strchr(" \t\"'", after))
            return true;
    }
    return false;
}

bool user_may_unseal(const struct session *session)
{
    return session_profile(session)->allows_root && !ops_jail_meets(session, NEED_UNSEALED_JAIL);
}

struct waiting {
    struct call call;
    struct uuid sandbox;
    call_handler *again;
    struct pending *pending;
};

static void waiting_free(void *context)
{
    struct waiting *waiting = context;

    pending_cancel(waiting->pending);
    json_decref(waiting->call.body);
    free(waiting);
}

static void on_ready(const struct outcome *outcome, void *context)
{
    struct waiting *waiting = context;
    struct call *call = &waiting->call;
    struct error err;

    waiting->pending = NULL;
    call->subject = lease_find(call->front, waiting->sandbox.text);
    http_request_on_cancel(call->request, NULL, NULL);
    if (!call->subject || !lease_session(call->subject))
        http_respond_problem(call->request, 502, "not_running", "the sandbox has ended");
    else if (outcome->failure)
        http_respond_error(call->request, outcome->failure);
    else if (!waiting->again(call, &err))
        http_respond_error(call->request, &err);
    waiting_free(waiting);
}

bool user_await_jail(const struct call *call, enum jail_need need, call_handler *again,
                     struct error *err)
{
    const struct lease *lease = call->subject;
    struct pending *pending = ops_ready_jail(e2b_session(call), call->caller, need, err);

    if (!pending)
        return false;

    struct waiting *waiting = alloc_zeroed(sizeof(*waiting));
    *waiting = (struct waiting){*call, lease->id, again, pending};
    waiting->call.path = NULL;
    json_incref(call->body);
    pending_then(pending, on_ready, waiting);
    http_request_on_cancel(call->request, waiting_free, waiting);
    return true;
}
