#include "sessions/session/amendment.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "sessions/session/admission.h"
#include "sessions/session/private.h"

enum {
    MAX_WAITING = 64
};

struct amendment {
    struct session *session;
    TAILQ_ENTRY(amendment) entry;
    struct amendment_request request; /* its own copy */
    struct timer *turn;
    void (*done)(const struct error *err, void *context);
    void *context;

    struct limits limits; /* that are being imposed */
    struct limiter_change *change;
    struct preparation refit;
    bool is_undoing; /* because of `failure` */
    struct error failure;
};

/* Only the limits that are named are held to the ceilings, which may have fallen meanwhile. */
static bool read_limits(struct limits *limits, json_t *wish, const struct profile *profile,
                        struct error *err)
{
    struct limits named = {0};

    if (json_object_size(wish) == 0)
        return true;
    if (!profile)
        return error_set(err, ERROR_CONFLICT, "the session's profile has gone from the config");
    if (!limits_read(limits, wish, err))
        return error_wrap(err, "\"limits\"");
    limits_copy_named(&named, limits, wish);
    return limits_check(&named, &profile->ceilings, err) || error_wrap(err, "\"limits\"");
}

static json_t *merge_metadata(const struct record *record, json_t *wish, struct error *err)
{
    AUTO_JSON json_t *merged = json_copy(json_object_get(record->settings, "metadata"));
    const char *key;
    json_t *value;

    if (!json_is_object(merged)) {
        json_decref(merged);
        merged = json_object();
    }
    json_object_foreach (wish, key, value) {
        if (json_is_null(value))
            json_object_del(merged, key);
        else
            json_object_set(merged, key, value);
    }
    return admission_check_metadata(merged, err) ? TAKE(merged) : NULL;
}

/* The record changes only if the store has. */
static bool store(struct manager *manager, const struct record *record, const struct limits *limits,
                  const struct amendment_request *request, struct error *err)
{
    json_t *metadata = merge_metadata(record, request->metadata, err);

    if (!metadata)
        return false;

    AUTO_JSON json_t *settings = json_copy(record->settings);
    struct record changed = {.key = record->key, .settings = settings};

    json_object_set_new(settings, "metadata", metadata);
    json_object_set_new(settings, "limits", limits_to_json(limits));
    if (!record_save_settings(manager->store, &changed, err))
        return false;
    json_object_update(record->settings, settings);
    audit_record(audit_on(record, request->actor), "session_update",
                 json_pack("{so}", "limits", limits_to_json(limits)));
    return true;
}

bool amendment_store(struct manager *manager, const struct record *record,
                     const struct profile *profile, const struct amendment_request *request,
                     struct error *err)
{
    int64_t saved_bytes = json_integer_value(json_object_get(saved_manifest(record), "bytes"));
    struct limits before = profile ? profile->limits : (struct limits){0};

    if (!limits_read(&before, json_object_get(record->settings, "limits"), err))
        return false;

    struct limits limits = before;
    if (!read_limits(&limits, request->limits, profile, err))
        return false;
    if (limits.memory_mb < before.memory_mb && limits.memory_mb * (int64_t)MIB < saved_bytes)
        return error_set(err, ERROR_CONFLICT,
                         "\"memory_mb\" cannot be lowered to %" PRId64
                         " while its saved variables take %" PRId64,
                         limits.memory_mb, saved_bytes / (int64_t)MIB);
    return pending_writes_settle(manager->pending_writes, err) &&
           store(manager, record, &limits, request, err);
}

static void finish(struct amendment *amendment, const struct error *err)
{
    struct session *session = amendment->session;

    TAILQ_REMOVE(&session->amendments, amendment, entry);
    session->claimed_memory_mb = 0;
    if (!TAILQ_EMPTY(&session->amendments))
        timer_start(TAILQ_FIRST(&session->amendments)->turn, 0);
    limiter_change_cancel(amendment->change);
    sandbox_cancel(&amendment->refit);
    if (amendment->done)
        amendment->done(err, amendment->context);
    timer_free(amendment->turn);
    json_decref(amendment->request.limits);
    json_decref(amendment->request.metadata);
    free((char *)amendment->request.actor);
    free(amendment);
}

static bool commit(struct amendment *amendment, struct error *err)
{
    struct session *session = amendment->session;
    struct limits before = session->limits;

    if (!store(session->manager, &session->record, &amendment->limits, &amendment->request, err))
        return false;
    session->limits = amendment->limits;
    sandbox_assign(session->sandbox);
    sandbox_limit_output(session->sandbox);
    kernel_set_follow_limits(session->kernels, &before);
    session_touch(session);
    if (before.idle_s != session->limits.idle_s)
        session_watch_idleness(session);
    return true;
}

static void impose(struct amendment *amendment);

static void on_refitted(const struct error *failure, void *context)
{
    struct amendment *amendment = context;
    struct manager *manager = amendment->session->manager;

    if (amendment->is_undoing) {
        finish(amendment, &amendment->failure);
    } else if (failure ? error_set(&amendment->failure, ERROR_CONFLICT,
                                   "the limits could not be changed: %s", failure->message)
                       : commit(amendment, &amendment->failure)) {
        finish(amendment, NULL);
        room_make(manager);
    } else {
        amendment->is_undoing = true;
        amendment->limits = amendment->session->limits;
        impose(amendment);
    }
}

static void on_limited(const struct error *failure, void *context)
{
    struct amendment *amendment = context;

    amendment->change = NULL;
    if (failure) {
        finish(amendment, amendment->is_undoing ? &amendment->failure : failure);
        return;
    }
    amendment->refit = (struct preparation){.done = on_refitted, .context = amendment};
    sandbox_refit(amendment->session->sandbox, &amendment->refit);
}

static void impose(struct amendment *amendment)
{
    amendment->change = limiter_change_start(sandbox_limiter(amendment->session->sandbox),
                                             &amendment->limits, on_limited, amendment);
}

static bool check(struct amendment *amendment, struct error *err)
{
    struct session *session = amendment->session;
    struct limits *limits = &amendment->limits;
    AUTO_JSON json_t *metadata = merge_metadata(&session->record, amendment->request.metadata, err);

    *limits = session->limits;
    if (!metadata || !read_limits(limits, amendment->request.limits, session->profile, err))
        return false;

    /* The shim's own cap on memory is made from it, and can never be raised. */
    if (limits->message_bytes != session->limits.message_bytes)
        return error_set(err, ERROR_CONFLICT,
                         "\"message_bytes\" can be changed only while the session is stopped");
    return admission_check_growth(session, limits->memory_mb, err);
}

static void take_turn(void *context)
{
    struct amendment *amendment = context;
    const struct limits *before = &amendment->session->limits;
    const struct limits *after = &amendment->limits;
    struct error err;

    if (!check(amendment, &err)) {
        finish(amendment, &err);
    } else if (before->memory_mb == after->memory_mb && before->cpus == after->cpus &&
               before->pids == after->pids && before->disk_mb == after->disk_mb) {
        finish(amendment, commit(amendment, &err) ? NULL : &err);
    } else {
        amendment->session->claimed_memory_mb = after->memory_mb;
        impose(amendment);
    }
}

struct amendment *amendment_start(struct session *session, const struct amendment_request *request,
                                  void (*done)(const struct error *err, void *context),
                                  void *context, struct error *err)
{
    struct amendment *amendment;
    int waiting = 0;

    TAILQ_FOREACH (amendment, &session->amendments, entry)
        waiting++;
    if (waiting >= MAX_WAITING) {
        error_set(err, ERROR_OVER_QUOTA, "%d changes to the session are waiting", waiting);
        return NULL;
    }
    amendment = alloc_zeroed(sizeof(*amendment));
    *amendment =
        (struct amendment){.session = session,
                           .request = {json_incref(request->limits), json_incref(request->metadata),
                                       alloc_string(request->actor)},
                           .turn = timer_new(session->manager->loop, take_turn, amendment),
                           .done = done,
                           .context = context};
    TAILQ_INSERT_TAIL(&session->amendments, amendment, entry);
    if (waiting == 0)
        timer_start(amendment->turn, 0);
    return amendment;
}

void amendment_disown(struct amendment *amendment)
{
    amendment->done = NULL;
}

void amendments_fail(struct session *session)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the session stopped meanwhile; try again in a moment");
    while (!TAILQ_EMPTY(&session->amendments))
        finish(TAILQ_FIRST(&session->amendments), &err);
}
