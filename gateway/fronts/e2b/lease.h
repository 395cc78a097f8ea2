#pragma once

#include "gateway/fronts/e2b/front.h"
#include "gateway/fronts/e2b/metrics.h"
#include "sessions/session/public.h"

/* What makes a session a sandbox: a token that opens it alone, and a time at which it ends. A lease
 * follows its session, which other fronts too can pause, resume and stop. It is freed within the
 * call that deletes the session, or that ends it unsaved while the lease is running. */

enum {
    LEASE_DEFAULT_TIMEOUT_S = 300,
    LEASE_MAX_TIMEOUT_S = 24 * 3600,
    LEASE_WORKDIR_BYTES = 256,
};

/* The store holds the numbers of both of these. */
enum lease_state {
    LEASE_RUNNING,
    LEASE_PAUSED,  /* its session is frozen, until it has been idle for too long */
    LEASE_SHELVED, /* its session has stopped, and keeps its files and whatever it saved */
    LEASE_ASLEEP,  /* the same, but its client never asked for that, so any call wakes it */
};

enum lease_ending {
    LEASE_KILLS,
    LEASE_PAUSES,
    LEASE_SHELVES,
};

struct lease_terms {
    char template[128];
    double timeout_s;
    enum lease_ending ending;
    bool resumes_itself; /* when a call reaches it while it is paused */
    bool is_public;      /* as its client asked: see traffic.h */

    /* From its template, for calls that name none. */
    bool is_root;
    char workdir[LEASE_WORKDIR_BYTES]; /* empty for the user's home */
};

struct lease {
    TAILQ_ENTRY(lease) entry;
    struct id_entry by_id;
    struct e2b *e2b;
    int64_t key; /* its session's */
    struct uuid id;
    struct owner *owner; /* the keyring's */
    struct lease_terms terms;
    char token[49];
    int64_t issuer; /* tells one of its owner's tokens from the next */
    int64_t ends_us;
    struct timer *timer; /* while it runs, for its expiry */
    enum lease_state state;
    bool lost_memory; /* while it was paused, and its client has not been told */

    struct metrics metrics;
    json_t *contexts;  /* {language, cwd} by kernel id, for those that a client created */
    json_t *processes; /* {config, tag} by command id, for those that are running */
    LIST_HEAD(, directory_watch) watches;
};

/* The first takes up the leases that an earlier gateway left. */
void leases_open(struct e2b *e2b);
void leases_close(struct e2b *e2b);

/* It has the default time in which to start. Renew it for `terms->timeout_s` once it is ready. */
struct lease *lease_new(struct e2b *e2b, struct session *session, const struct lease_terms *terms);

/* NULL if there is none. It may be anyone's. It has a new token if its owner does. */
struct lease *lease_find(const struct e2b *e2b, const char *id);

/* The one that a control call's first parameter names, if the caller may see it. */
struct lease *lease_of_call(const struct call *call, struct error *err);

/* Its session's record, running or shelved. */
bool lease_look_up(const struct lease *lease, struct found *found, struct error *err);

/* NULL unless it can run code now. */
struct session *lease_session(const struct lease *lease);

/* Whether it is paused or shelved, which are the same to a client. */
bool lease_is_paused(const struct lease *lease);

/* Stores it for the next gateway. Call it after adding to `contexts` or `processes`. */
void lease_save(const struct lease *lease);

/* It will end `timeout_s` from now. */
void lease_renew(struct lease *lease, double timeout_s);

/* Whether a call that reaches it while it is paused resumes it. */
bool lease_resumes_itself(const struct lease *lease);

/* Whether a pause can put its session to sleep. If that would cost something, it freezes it. */
bool lease_can_sleep(const struct lease *lease);

/* Each stops its session and its clock: the first by the gateway's own choice, and the second as
 * ops_stop does. */
void lease_shelve(struct lease *lease);
struct pending *lease_shelve_for(struct lease *lease, const struct owner *caller,
                                 enum stop_kind kind, struct error *err);

/* Makes one that is paused or shelved run again, for `terms.timeout_s`. Its session takes requests
 * at once. ERROR_UNAVAILABLE if it is still stopping. */
bool lease_resume(struct lease *lease, const struct owner *caller, struct error *err);
