#include "gateway/e2b/lease.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/e2b/watch.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

#define SETTING "e2b"
#define SETTING_FORMAT "{ss ss ss sI si sb sb}"

enum {
    SHELF_TURNS = 256
};

static void save(const struct lease *lease)
{
    AUTO_FOUND struct found found = {0};
    struct error err;

    if (!lease_look_up(lease, &found, &err) ||
        !record_keep_setting(lease->e2b->store, found.record, SETTING,
                             json_pack(SETTING_FORMAT, "id", lease->id.text, "template",
                                       lease->terms.template, "token", lease->token, "ends_us",
                                       (json_int_t)lease->ends_us, "ending", lease->terms.ending,
                                       "resumes_itself", lease->terms.resumes_itself, "is_shelved",
                                       lease->is_shelved),
                             &err))
        log_warning(lease->id.text, "note its lease: %s", err.message);
}

static void lease_free(struct lease *lease)
{
    watches_end(lease);
    TAILQ_REMOVE(&lease->e2b->leases, lease, entry);
    timer_free(lease->expiry);
    metrics_clear(&lease->metrics);
    json_decref(lease->contexts);
    json_decref(lease->processes);
    free(lease);
}

static void on_expiry(void *context)
{
    struct lease *lease = context;
    struct error err;

    if (!lease_session(lease))
        return;
    if (lease->terms.ending == LEASE_SHELVES)
        lease_shelve(lease);
    else if (!lease_kill(lease, "its time as a sandbox ran out", &err))
        log_warning(lease->id.text, "end the sandbox: %s", err.message);
}

static struct lease *add(struct e2b *e2b, const struct record *record)
{
    struct lease *lease = alloc_zeroed(sizeof(*lease));

    lease->e2b = e2b;
    lease->key = record->key;
    lease->id = record->id;
    lease->owner = keyring_find_by_name(&e2b->options.access->keyring, record->owner);
    lease->expiry = timer_new(e2b->loop, on_expiry, lease);
    lease->contexts = json_object();
    lease->processes = json_object();
    TAILQ_INSERT_TAIL(&e2b->leases, lease, entry);
    if (!timer_is_running(e2b->review))
        timer_start(e2b->review, METRICS_PERIOD_MS);
    return lease;
}

/* The lease decides when the session ends, as a connected client would. */
static void take_up(struct lease *lease, struct session *session)
{
    session_hold(session);
    metrics_begin(&lease->metrics, session);
}

struct lease *lease_new(struct e2b *e2b, struct session *session, const struct lease_terms *terms)
{
    struct lease *lease = add(e2b, session_record(session));
    unsigned char random[sizeof(lease->token) / 2];

    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(lease->token, sizeof(lease->token), random, sizeof(random));
    lease->terms = *terms;
    take_up(lease, session);
    lease_renew(lease, LEASE_DEFAULT_TIMEOUT_S);
    return lease;
}

static struct session *running_session(const struct lease *lease)
{
    struct session *session = manager_find_session(lease->e2b->manager, lease->id.text);

    return session && !session_is_ending(session) ? session : NULL;
}

struct session *lease_session(const struct lease *lease)
{
    return lease_is_paused(lease) ? NULL : running_session(lease);
}

bool lease_is_paused(const struct lease *lease)
{
    return lease->is_shelved;
}

bool lease_look_up(const struct lease *lease, struct found *found, struct error *err)
{
    return found_look_up(found, lease->e2b->manager, NULL, lease->id.text, err) &&
           (found->session || lease->is_shelved ||
            error_set(err, ERROR_NOT_FOUND, "there is no sandbox %s", lease->id.text));
}

static bool has_lapsed(const struct lease *lease)
{
    AUTO_FOUND struct found found = {0};
    struct error err;

    return !lease_look_up(lease, &found, &err) && err.kind == ERROR_NOT_FOUND;
}

struct lease *lease_find(const struct e2b *e2b, const char *id)
{
    struct lease *lease;

    TAILQ_FOREACH (lease, &e2b->leases, entry) {
        if (strcmp(lease->id.text, id) == 0)
            return has_lapsed(lease) ? NULL : lease;
    }
    return NULL;
}

struct lease *lease_of_call(const struct call *call, struct error *err)
{
    struct lease *lease = lease_find(call->front, call->params[0]);

    if (lease && owner_may_see(call->caller, lease->owner->name))
        return lease;
    error_set(err, ERROR_NOT_FOUND, "there is no sandbox %.64s", call->params[0]);
    return NULL;
}

void lease_renew(struct lease *lease, double timeout_s)
{
    lease->ends_us = clock_wall_us() + (int64_t)(timeout_s * 1e6);
    timer_start(lease->expiry, (int64_t)(timeout_s * 1000));
    save(lease);
}

void lease_shelve(struct lease *lease)
{
    struct session *session = running_session(lease);

    lease->is_shelved = true;
    lease->ends_us = clock_wall_us();
    timer_stop(lease->expiry);
    save(lease);
    watches_end(lease);
    json_object_clear(lease->contexts);
    json_object_clear(lease->processes);
    if (session)
        session_end(session, "it was paused as a sandbox, without its memory");
}

void lease_unshelve(struct lease *lease, struct session *session)
{
    lease->is_shelved = false;
    take_up(lease, session);
}

bool lease_kill(struct lease *lease, const char *why, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!lease_look_up(lease, &found, err) ||
        !manager_delete_session(lease->e2b->manager, found.record, why, err))
        return false;
    lease_free(lease);
    return true;
}

/* A session does not announce its end, and other fronts can end it. Shelved ones may be many and
 * are in the store, so they take turns. */
static void review(void *context)
{
    struct e2b *e2b = context;
    int64_t turn = e2b->review_count++ % SHELF_TURNS;
    struct lease *next;

    for (struct lease *lease = TAILQ_FIRST(&e2b->leases); lease; lease = next) {
        const struct session *session = lease->is_shelved ? NULL : running_session(lease);

        next = TAILQ_NEXT(lease, entry);
        if (session)
            metrics_sample(&lease->metrics, session);
        else if ((!lease->is_shelved || lease->key % SHELF_TURNS == turn) && has_lapsed(lease))
            lease_free(lease);
    }
    if (!TAILQ_EMPTY(&e2b->leases))
        timer_start(e2b->review, METRICS_PERIOD_MS);
}

/* A session that was copied from a sandbox may bear its setting, so that names its session. */
static void restore(struct e2b *e2b, const struct record *record)
{
    const char *id, *template, *token;
    json_int_t ends_us;
    int ending, resumes_itself, is_shelved;
    struct session *session = manager_find_session(e2b->manager, record->id.text);

    if (json_unpack(json_object_get(record->settings, SETTING), SETTING_FORMAT, "id", &id,
                    "template", &template, "token", &token, "ends_us", &ends_us, "ending", &ending,
                    "resumes_itself", &resumes_itself, "is_shelved", &is_shelved) < 0 ||
        strcmp(id, record->id.text) != 0 || (!session && !is_shelved) ||
        !keyring_find_by_name(&e2b->options.access->keyring, record->owner))
        return;

    struct lease *lease = add(e2b, record);
    lease->terms = (struct lease_terms){.timeout_s = LEASE_DEFAULT_TIMEOUT_S,
                                        .ending = (enum lease_ending)ending,
                                        .resumes_itself = resumes_itself};
    snprintf(lease->terms.template, sizeof(lease->terms.template), "%s", template);
    snprintf(lease->token, sizeof(lease->token), "%s", token);
    lease->ends_us = ends_us;
    lease->is_shelved = is_shelved;
    if (!is_shelved) {
        take_up(lease, session);
        timer_start(lease->expiry, MAX(ends_us - clock_wall_us(), 0) / 1000);
    }
}

void leases_open(struct e2b *e2b)
{
    struct record_filter filter = {.setting = SETTING};
    struct error err;

    TAILQ_INIT(&e2b->leases);
    e2b->review = timer_new(e2b->loop, review, e2b);
    for (int64_t key = 0;;) {
        AUTO_RECORD struct record record = {0};

        if (!record_load_next(e2b->store, key, &filter, &record, &err))
            break;
        restore(e2b, &record);
        key = record.key;
    }
    if (err.kind != ERROR_NOT_FOUND)
        log_warning(NULL, "read the sandboxes of an earlier run: %s", err.message);
}

void leases_close(struct e2b *e2b)
{
    struct lease *next;

    for (struct lease *lease = TAILQ_FIRST(&e2b->leases); lease; lease = next) {
        next = TAILQ_NEXT(lease, entry);
        lease_free(lease);
    }
    timer_free(e2b->review);
}
