#include <stdlib.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_COUNT = 20
};

/* A request for several forks, which are made one after another. */
struct forks {
    struct e2b *e2b;
    struct http_request *request;
    const struct owner *caller;
    struct uuid parent;
    struct lease_terms terms;
    size_t count;
    struct pending *pending;
    json_t *results; /* a {sandbox, notCarried} or an {error} for each so far */
};

static void on_forked(const struct outcome *outcome, void *context);

static bool begin_fork(struct forks *forks, struct error *err)
{
    const struct lease *parent = lease_find(forks->e2b, forks->parent.text);

    if (!parent)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has been killed");
    if (lease_is_paused(parent))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused: connect to it first");
    forks->pending = ops_fork(forks->e2b->manager, lease_session(parent), forks->caller,
                              &(struct fork_request){0}, err);
    if (forks->pending)
        pending_then(forks->pending, on_forked, forks);
    return forks->pending != NULL;
}

static void add_failure(struct forks *forks, const struct error *err)
{
    json_array_append_new(
        forks->results,
        json_pack("{s{si ss}}", "error", "code", http_error_status(err), "message", err->message));
}

static void on_forked(const struct outcome *outcome, void *context)
{
    struct forks *forks = context;
    struct error err;

    if (outcome->failure) {
        add_failure(forks, outcome->failure);
    } else {
        struct lease *lease = lease_new(forks->e2b, outcome->session, &forks->terms);

        lease_renew(lease, forks->terms.timeout_s);
        json_array_append_new(forks->results,
                              json_pack("{so sO}", "sandbox", sandbox_model(lease, forks->request),
                                        "notCarried", outcome->not_carried));
    }
    while (json_array_size(forks->results) < forks->count) {
        if (begin_fork(forks, &err))
            return;
        add_failure(forks, &err);
    }
    http_respond_json(forks->request, 201, forks->results);
    free(forks);
}

/* Nobody knows of those that were made, so nobody else would kill them. */
static void on_cancel(void *context)
{
    AUTO_FREE struct forks *forks = context;
    AUTO_JSON json_t *results = forks->results;

    pending_cancel(forks->pending);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *sandbox = json_object_get(json_array_get(results, i), "sandbox");
        const char *id = json_string_value(json_object_get(sandbox, "sandboxID"));
        AUTO_FOUND struct found found = {0};
        struct error err;

        if (id && ops_find(forks->e2b->manager, forks->caller, id, &found, &err))
            manager_delete_session(forks->e2b->manager, found.record,
                                   "its client left before the last fork was made", &err);
    }
}

static bool fork_sandbox(const struct call *call, struct error *err)
{
    const struct lease *parent = lease_of_call(call, err);
    AUTO_FREE struct forks *forks = alloc_zeroed(sizeof(*forks));
    double timeout_s = LEASE_DEFAULT_TIMEOUT_S;
    int64_t count = 1;

    if (!parent || !sandbox_read_timeout(call->body, &timeout_s, err) ||
        !json_field_integer(call->body, "count", 1, MAX_COUNT, &count, err))
        return false;
    *forks = (struct forks){.e2b = parent->e2b,
                            .request = call->request,
                            .caller = call->caller,
                            .parent = parent->id,
                            .terms = parent->terms,
                            .count = (size_t)count};
    forks->terms.timeout_s = timeout_s;
    if (!begin_fork(forks, err))
        return false;
    forks->results = json_array();
    http_request_on_cancel(call->request, on_cancel, TAKE(forks));
    return true;
}

const struct route e2b_fork_routes[] = {
    {"POST", "/sandboxes/{id}/fork", ROUTE_JSON, fork_sandbox, &by_id},
    {0},
};
