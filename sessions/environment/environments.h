#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "sessions/policy/public.h"

/* The environments of one gateway. Each is given out as a profile, derived from the operator's, and
 * the same one to all who ask for the same. So it has templates and spares of its own. */
struct environments;
struct command_table;

/* The owner of the sessions in which builds run. No token can have this name. */
#define BUILD_OWNER "(build)"

/* A `builder` is a session with no kernel, which is deleted if the gateway dies. */
struct environment_handlers {
    void *(*open_builder)(struct profile *profile, const char *workspace, const char *label,
                          void *context, struct error *err);

    /* NULL once it has been ended by anyone. */
    struct command_table *(*commands_of)(void *builder);

    /* Deletes it. `done` runs, from the loop, with an error if some process will not end. */
    void (*end_builder)(void *builder, void (*done)(const struct error *err, void *context),
                        void *context);

    /* `done` will not run. */
    void (*free_builder)(void *builder);

    /* A derived profile will not be given out again. */
    void (*on_retired)(const struct profile *profile, void *context);
};

/* All but `cache` must outlive the environments. */
struct environments_plan {
    struct event_base *loop;
    const struct state_dir *state;
    struct store *store;
    const struct string_list *secrets;
    const char *cache; /* see cache.h */
    int64_t cache_bytes;
    const struct environment_handlers *handlers;
    void *context;
};

struct environments *environments_new(const struct environments_plan *plan, struct error *err);

/* Gives up every build, and calls no wait. */
void environments_free(struct environments *all);

/* After a reload. */
void environments_retire_all(struct environments *all);

struct environment_request {
    struct profile *profile; /* one of the operator's */
    const char *owner;
    const char *kernel; /* may be NULL */
    json_t *wishes;     /* an object, of which the providers' members are read; may be NULL */

    /* An earlier session's `environment`, to have that again whatever `wishes` and the profile now
     * ask for; or NULL. */
    json_t *recorded;

    /* Optional. It is asked before a build is begun or joined, and may refuse. */
    bool (*may_build)(void *context, struct error *err);
    void *context;
};

/* A wait for a build, which goes on without it. It lives in whatever waits: set the first three
 * members, and zero the rest. Both run from the loop. */
struct build_wait {
    void (*on_progress)(const char *line, void *context); /* must not cancel any wait */
    void (*done)(const struct error *err, void *context); /* after a success, ask again */
    void *context;
    struct build_job *job; /* while it waits */
    TAILQ_ENTRY(build_wait) entry;
};

/* The profile to run under, which is the request's own if there is nothing to provide. It is good
 * until the caller returns to the loop. Otherwise NULL, and `err` says why: with ERROR_UNAVAILABLE
 * if a build is under way, for which `wait`, unless that is NULL, is now waiting. */
struct profile *environments_provide(struct environments *all,
                                     const struct environment_request *request,
                                     struct build_wait *wait, struct error *err);

/* For a session that is running already: neither checks the profile's policy, nor builds. */
struct profile *environments_recover(struct environments *all, struct profile *profile,
                                     json_t *recorded, struct error *err);

/* The latest line of progress. The wait must be waiting. */
const char *build_wait_news(const struct build_wait *wait);

/* Accepts one that is not waiting. */
void build_wait_cancel(struct build_wait *wait);

/* A new object with a member for each provider: what `recorded`, which may be NULL, holds of its
 * kind, or null. */
json_t *environment_describe(json_t *recorded);
