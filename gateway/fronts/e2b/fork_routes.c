#include <stdlib.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/fork/fork.h"

enum {
    MAX_COUNT = 20
};

/* A request for several forks, which are made one after another. */
struct litter {
    struct e2b *e2b;
    struct http_request *request;
    const struct owner *caller;
    struct uuid parent;
    struct lease_terms terms;
    size_t count;
    struct operation *operation;
    json_t *results; /* a {sandbox, notCarried} or an {error} for each so far */
};

static void on_forked(const struct operation_result *result, void *context);

static bool begin_fork(struct litter *litter, struct error *err)
{
    const struct lease *parent = lease_find(litter->e2b, litter->parent.text);
    struct operation_caller caller = {on_forked, litter, litter->caller->name};

    if (!parent)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has been killed");
    if (lease_is_paused(parent))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused: connect to it first");
    litter->operation = fork_session(litter->e2b->manager, lease_session(parent),
                                     &(struct fork_request){0}, &caller, err);
    return litter->operation != NULL;
}

static void add_failure(struct litter *litter, const struct error *err)
{
    json_array_append_new(
        litter->results,
        json_pack("{s{si ss}}", "error", "code", http_error_status(err), "message", err->message));
}

static void on_forked(const struct operation_result *result, void *context)
{
    struct litter *litter = context;
    struct error err;

    if (result->failure) {
        add_failure(litter, result->failure);
    } else {
        struct lease *lease = lease_new(litter->e2b, result->session, &litter->terms);

        lease_renew(lease, litter->terms.timeout_s);
        json_array_append_new(litter->results, json_pack("{so sO}", "sandbox", sandbox_model(lease),
                                                         "notCarried", result->not_carried));
    }
    while (json_array_size(litter->results) < litter->count) {
        if (begin_fork(litter, &err))
            return;
        add_failure(litter, &err);
    }
    http_respond_json(litter->request, 201, litter->results);
    free(litter);
}

/* Nobody knows of those that were made, so nobody else would kill them. */
static void on_cancel(void *context)
{
    AUTO_FREE struct litter *litter = context;
    AUTO_JSON json_t *results = litter->results;

    operation_abandon(litter->operation);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *sandbox = json_object_get(json_array_get(results, i), "sandbox");
        const char *id = json_string_value(json_object_get(sandbox, "sandboxID"));
        struct lease *lease = id ? lease_find(litter->e2b, id) : NULL;

        if (lease)
            lease_kill(lease, "its client left before the last fork was made", &(struct error){0});
    }
}

static bool fork_sandbox(const struct call *call, struct error *err)
{
    const struct lease *parent = lease_of_call(call, err);
    AUTO_FREE struct litter *litter = alloc_zeroed(sizeof(*litter));
    double timeout_s = LEASE_DEFAULT_TIMEOUT_S;
    int64_t count = 1;

    if (!parent || !sandbox_read_timeout(call->body, &timeout_s, err) ||
        !json_field_integer(call->body, "count", 1, MAX_COUNT, &count, err))
        return false;
    *litter = (struct litter){.e2b = parent->e2b,
                              .request = call->request,
                              .caller = call->caller,
                              .parent = parent->id,
                              .terms = parent->terms,
                              .count = (size_t)count};
    litter->terms.timeout_s = timeout_s;
    if (!begin_fork(litter, err))
        return false;
    litter->results = json_array();
    http_request_on_cancel(call->request, on_cancel, TAKE(litter));
    return true;
}

const struct route e2b_fork_routes[] = {
    {"POST", "/sandboxes/{id}/fork", ROUTE_JSON, fork_sandbox, &by_id},
    {0},
};
