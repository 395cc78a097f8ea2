#include "gateway/fronts/e2b/lease.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/common/previews.h"
#include "gateway/fronts/e2b/watch.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/base/log.h"
#include "sessions/session/public.h"

#define SETTING "e2b"
#define SHELVED_REASON "it was paused as a sandbox, without its memory"
#define PAUSED_REASON "it was paused as a sandbox"
#define SETTING_FIELDS "ss ss ss sI si sb si sb so"

enum {

    RETRY_MS = 1000,
    MAX_SAVED_NOTES_BYTES = 64 * 1024,
};

/* NULL if it is too large to rewrite with each change of the lease. */
static json_t *if_small(json_t *notes)
{
    return json_dumpb(notes, NULL, 0, JSON_COMPACT) <= MAX_SAVED_NOTES_BYTES ? notes : NULL;
}

/* Takes over `setting`. */
static bool keep(struct store *store, const struct record *record, json_t *setting,
                 struct error *err)
{
    json_object_set_new(record->settings, SETTING, setting);
    return record_save_settings(store, record, err);
}

void lease_save(const struct lease *lease)
{
    AUTO_FOUND struct found found = {0};
    struct error err;

    /* A session that is ending will yet store its own record over the one that is found. */
    const struct session *session = manager_find_session(lease->e2b->manager, lease->id.text);
    if (!lease_look_up(lease, &found, &err) ||
        !keep(lease->e2b->store, session ? session_record(session) : found.record,
              json_pack("{sb " SETTING_FIELDS "}", "is_public", lease->terms.is_public, "id",
                        lease->id.text, "template", lease->terms.template, "token", lease->token,
                        "ends_us", (json_int_t)lease->ends_us, "ending", lease->terms.ending,
                        "resumes_itself", lease->terms.resumes_itself, "state", lease->state,
                        "lost_memory", lease->lost_memory, "notes",
                        json_pack("{sI sb ss sO* sO*}", "issuer", (json_int_t)lease->issuer, "root",
                                  lease->terms.is_root, "workdir", lease->terms.workdir, "contexts",
                                  if_small(lease->contexts), "processes",
                                  if_small(lease->processes))),
              &err))
        log_warning(lease->id.text, "note its lease: %s", err.message);
}

static void lease_free(struct lease *lease)
{
    watches_end(lease);
    TAILQ_REMOVE(&lease->e2b->leases, lease, entry);
    id_index_remove(&lease->e2b->leases_by_id, &lease->by_id);
    timer_free(lease->timer);
    metrics_clear(&lease->metrics);
    json_decref(lease->contexts);
    json_decref(lease->processes);
    free(lease);
}

static struct session *running_session(const struct lease *lease)
{
    return ops_running(lease->e2b->manager, lease->id.text);
}

/* While it runs, the lease decides when the session ends, as a connected client would. */
static void note_running(struct lease *lease, struct session *session, double timeout_s)
{
    lease->state = LEASE_RUNNING;
    session_hold(session);
    metrics_begin(&lease->metrics, session);
    lease_renew(lease, timeout_s);
    if (!timer_is_running(lease->e2b->sampling))
        timer_start(lease->e2b->sampling, METRICS_PERIOD_MS);
}

static void note_stopped(struct lease *lease, enum lease_state state)
{
    struct session *session = running_session(lease);

    if (lease->state == LEASE_RUNNING) {
        if (state != LEASE_ASLEEP)
            lease->ends_us = clock_wall_us();
        timer_stop(lease->timer);
        if (session)
            session_let_go(session);
    }
    lease->state = state;
    lease_save(lease);
    if (state != LEASE_PAUSED) {
        watches_end(lease);
        json_object_clear(lease->processes);
    }
}

static bool has_saved(const struct lease *lease)
{
    AUTO_FOUND struct found found = {0};

    return lease_look_up(lease, &found, &(struct error){0}) && saved_manifest(found.record);
}

static void follow_session(struct lease *lease)
{
    struct session *session = running_session(lease);

    if (session && session_is_saving(session))
        return;
    if (session && !session_is_paused(session) && lease->state != LEASE_RUNNING) {
        /* A sleep that its client never asked for must not cut its time short. */
        double left_s = (double)(lease->ends_us - clock_wall_us()) / 1e6;

        note_running(lease, session, MAX(left_s, lease->terms.timeout_s));
    } else if (session && session_is_paused(session) && lease->state != LEASE_PAUSED) {
        note_stopped(lease, LEASE_PAUSED);
    } else if (!session && lease->state == LEASE_PAUSED) {
        lease->lost_memory = !has_saved(lease);
        note_stopped(lease, LEASE_SHELVED);
    }
}

/* Unless its session sleeps, the sandbox is gone to the SDK, even if that runs again. */
static void lapse(struct lease *lease)
{
    const struct session *session = manager_find_session(lease->e2b->manager, lease->id.text);

    if (session_will_wake(session)) {
        note_stopped(lease, LEASE_ASLEEP);
        return;
    }
    json_object_del(session_record(session)->settings, SETTING);
    lease_free(lease);
}

static void restore(struct e2b *e2b, const struct record *record);

static void take_in(struct e2b *e2b, const char *id)
{
    AUTO_RECORD struct record record = {0};

    if (record_load(e2b->store, id, &record, &(struct error){0}))
        restore(e2b, &record);
}

static void on_session_event(const char *id, enum session_event event, void *e2b)
{
    struct lease *lease = lease_find(e2b, id);

    if (!lease && event == SESSION_EVENT_ARRIVED)
        take_in(e2b, id);
    if (!lease)
        return;
    switch (event) {
    case SESSION_EVENT_STARTED:
        /* A session whose kernel is refused stops again at once, and its lease must stay shelved.
         */
        timer_start(lease->timer, 0);
        break;
    case SESSION_EVENT_SAVING:
    case SESSION_EVENT_ARRIVED:
        break;
    case SESSION_EVENT_READY:
    case SESSION_EVENT_PAUSED:
    case SESSION_EVENT_AWAKE:
    case SESSION_EVENT_GONE:
        follow_session(lease);
        break;
    case SESSION_EVENT_ENDING:
        if (lease->state == LEASE_RUNNING)
            lapse(lease);
        break;
    case SESSION_EVENT_DELETED:
        lease_free(lease);
        break;
    }
}

static bool has_starting_kernel(const struct session *session)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (kernel_is_starting(kernel))
            return true;
    }
    return false;
}

static void pause_at_expiry(struct lease *lease, struct session *session)
{
    struct error err;

    /* If it cannot be saved, SESSION_EVENT_READY gives it another term. */
    if (lease_can_sleep(lease)) {
        note_stopped(lease, LEASE_SHELVED);
        session_sleep(session, SLEEP_ASKED, PAUSED_REASON);
        return;
    }

    struct operation *pause = pause_session(session, true, &(struct operation_caller){0}, &err);

    if (pause) {
        operation_abandon(pause);
    } else if (has_starting_kernel(session)) {
        timer_start(lease->timer, RETRY_MS);
    } else {
        log_warning(lease->id.text, "the sandbox cannot be frozen: %s", err.message);
        note_stopped(lease, LEASE_SHELVED);
        session_sleep(session, SLEEP_FORCED, PAUSED_REASON);
    }
}

static void on_timer(void *context)
{
    struct lease *lease = context;
    struct session *session = lease_session(lease);

    if (!session) /* it is shelved, and another front has run its session again */
        follow_session(lease);
    else if (lease->terms.ending == LEASE_PAUSES)
        pause_at_expiry(lease, session);
    else if (lease->terms.ending == LEASE_SHELVES)
        lease_shelve(lease);
    else /* nobody asked for its files to go */
        session_end_keeping_files(session, "its time as a sandbox ran out");
}

/* A fork gets its lease some time after its key. */
static void insert_by_key(struct leases *leases, struct lease *lease)
{
    struct lease *before = TAILQ_LAST(leases, leases);

    while (before && before->key > lease->key)
        before = TAILQ_PREV(before, leases, entry);
    if (before)
        TAILQ_INSERT_AFTER(leases, before, lease, entry);
    else
        TAILQ_INSERT_HEAD(leases, lease, entry);
}

static struct lease *add(struct e2b *e2b, const struct record *record)
{
    struct lease *lease = alloc_zeroed(sizeof(*lease));

    lease->e2b = e2b;
    lease->key = record->key;
    lease->id = record->id;
    lease->owner = keyring_find_by_name(&e2b->options.access->keyring, record->owner);
    lease->timer = timer_new(e2b->loop, on_timer, lease);
    lease->contexts = json_object();
    lease->processes = json_object();
    insert_by_key(&e2b->leases, lease);
    id_index_add(&e2b->leases_by_id, &lease->by_id, lease->id.text, lease);
    return lease;
}

/* 0 while the owner has no token. */
static int64_t present_issuer(const struct lease *lease)
{
    struct bytes digest = keyring_digest(&lease->e2b->options.access->keyring, lease->owner->name);

    return digest.len > 0 ? (int64_t)(hash_bytes(digest) >> 32) + 1 : 0;
}

static void issue_token(struct lease *lease)
{
    unsigned char random[sizeof(lease->token) / 2];

    randombytes_buf(random, sizeof(random));
    sodium_bin2hex(lease->token, sizeof(lease->token), random, sizeof(random));
    lease->issuer = present_issuer(lease);
}

struct lease *lease_new(struct e2b *e2b, struct session *session, const struct lease_terms *terms)
{
    struct lease *lease = add(e2b, session_record(session));

    issue_token(lease);
    lease->terms = *terms;
    note_running(lease, session, LEASE_DEFAULT_TIMEOUT_S);
    return lease;
}

struct session *lease_session(const struct lease *lease)
{
    return lease_is_paused(lease) ? NULL : running_session(lease);
}

bool lease_is_paused(const struct lease *lease)
{
    return lease->state != LEASE_RUNNING;
}

bool lease_resumes_itself(const struct lease *lease)
{
    return lease->terms.resumes_itself || lease->state == LEASE_ASLEEP;
}

bool lease_can_sleep(const struct lease *lease)
{
    return session_would_sleep_whole(lease_session(lease));
}

bool lease_look_up(const struct lease *lease, struct found *found, struct error *err)
{
    return ops_find(lease->e2b->manager, NULL, lease->id.text, found, err);
}

struct lease *lease_find(const struct e2b *e2b, const char *id)
{
    struct lease *lease = id_index_find(&e2b->leases_by_id, id);
    int64_t issuer = lease ? present_issuer(lease) : 0;

    /* Whoever held the owner's old token could have asked for the sandbox's. */
    if (issuer && issuer != lease->issuer) {
        issue_token(lease);
        lease_save(lease);
    }
    return lease;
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
    timer_start(lease->timer, (int64_t)(timeout_s * 1000));
    lease_save(lease);
}

void lease_shelve(struct lease *lease)
{
    struct session *session = running_session(lease);

    note_stopped(lease, LEASE_SHELVED);
    if (session)
        session_sleep_without_variables(session, SHELVED_REASON);
}

struct pending *lease_shelve_for(struct lease *lease, const struct owner *caller,
                                 enum stop_kind kind, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!lease_look_up(lease, &found, err))
        return NULL;
    note_stopped(lease, LEASE_SHELVED);
    return ops_stop(lease->e2b->manager, caller, found.record, kind,
                    kind == STOP_AND_SAVE ? PAUSED_REASON : SHELVED_REASON, err);
}

/* It takes effect for requests at once, so nothing waits for the processes. */
static bool unpause(struct session *session, const struct owner *caller, struct error *err)
{
    struct pending *pending = ops_pause(session, caller, false, err);
    bool has_begun = pending != NULL;

    pending_cancel(pending);
    return has_begun;
}

static void forget_lost_contexts(struct lease *lease, const struct session *session)
{
    json_t *kept = json_object();
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        json_t *context = json_object_get(lease->contexts, kernel_id(kernel));

        if (context)
            json_object_set(kept, kernel_id(kernel), context);
    }
    json_decref(lease->contexts);
    lease->contexts = kept;
}

bool lease_resume(struct lease *lease, const struct owner *caller, struct error *err)
{
    const struct e2b *e2b = lease->e2b;
    AUTO_FOUND struct found found = {0};

    if (!lease_look_up(lease, &found, err) ||
        (found.session ? !unpause(found.session, caller, err)
                       : !ops_resume_as_usual(e2b->manager, lease->owner, &found,
                                              e2b->options.profiles, err)))
        return false;
    forget_lost_contexts(lease, found.session);
    follow_session(lease);
    return true;
}

static void sample_metrics(void *context)
{
    struct e2b *e2b = context;
    struct lease *lease;

    TAILQ_FOREACH (lease, &e2b->leases, entry) {
        if (lease_is_paused(lease))
            continue;
        metrics_sample(&lease->metrics, lease_session(lease));
        timer_start(e2b->sampling, METRICS_PERIOD_MS);
    }
}

/* A session that was copied from a sandbox may bear its setting, so that names its session. */
static void restore(struct e2b *e2b, const struct record *record)
{
    const char *id, *template, *token;
    json_int_t ends_us;
    json_t *notes;
    int ending, resumes_itself, state, lost_memory;
    int is_public = false; /* for one that is older than previews */
    struct session *session = ops_running(e2b->manager, record->id.text);

    if (json_unpack(json_object_get(record->settings, SETTING), "{s?b " SETTING_FIELDS "}",
                    "is_public", &is_public, "id", &id, "template", &template, "token", &token,
                    "ends_us", &ends_us, "ending", &ending, "resumes_itself", &resumes_itself,
                    "state", &state, "lost_memory", &lost_memory, "notes", &notes) < 0 ||
        strcmp(id, record->id.text) != 0 ||
        (!session && state == LEASE_RUNNING && !saved_manifest(record)) ||
        !keyring_find_by_name(&e2b->options.access->keyring, record->owner))
        return;

    struct lease *lease = add(e2b, record);
    lease->terms = (struct lease_terms){.timeout_s = LEASE_DEFAULT_TIMEOUT_S,
                                        .ending = (enum lease_ending)ending,
                                        .resumes_itself = resumes_itself,
                                        .is_public = is_public};
    snprintf(lease->terms.template, sizeof(lease->terms.template), "%s", template);
    snprintf(lease->token, sizeof(lease->token), "%s", token);
    lease->issuer = json_integer_value(json_object_get(notes, "issuer")) ?: present_issuer(lease);
    lease->terms.is_root = json_is_true(json_object_get(notes, "root"));
    snprintf(lease->terms.workdir, sizeof(lease->terms.workdir), "%s",
             json_string_value(json_object_get(notes, "workdir")) ?: "");
    lease->ends_us = ends_us;
    lease->state = (enum lease_state)state;
    lease->lost_memory = lost_memory;
    json_object_update(lease->contexts, json_object_get(notes, "contexts"));
    if (session)
        json_object_update(lease->processes, json_object_get(notes, "processes"));
    if (state == LEASE_RUNNING && !session)
        lease->state = LEASE_ASLEEP;
    else if (state == LEASE_RUNNING)
        note_running(lease, session, (double)MAX(ends_us - clock_wall_us(), 0) / 1e6);
    follow_session(lease);
}

void leases_open(struct e2b *e2b)
{
    struct record_filter filter = {.setting = SETTING};
    struct error err;

    TAILQ_INIT(&e2b->leases);
    e2b->sampling = timer_new(e2b->loop, sample_metrics, e2b);
    e2b->observer = (struct session_observer){.on_event = on_session_event, .context = e2b};
    manager_observe(e2b->manager, &e2b->observer);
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
    session_observer_remove(&e2b->observer);
    timer_free(e2b->sampling);
}
