#pragma once

#include "sessions/commands/public.h"
#include "sessions/environment/builds.h"

/* For builds.c and build_jail.c. */

/* The program that a build is running in its jail. */
struct build_program {
    struct command_watcher watcher;
    struct transcript_cursor cursor;
    struct buffer output;
    struct buffer line; /* of standard error, until it ends */
    struct buffer tail; /* the last whole ones */
    void (*done)(struct build *build, struct bytes output);
};

struct build_job {
    struct build build; /* first, so that a provider's pointer leads here */
    TAILQ_ENTRY(build_job) entry;
    struct builds *builds;
    const struct environments_plan *plan;
    const struct provider *provider;
    char *scope;
    char *owner;
    struct cache_id request, result, fallback;

    enum {
        JOB_QUEUED,
        JOB_RUNNING,
        JOB_ENDING, /* its outcome is known, and its jail has yet to empty */
        JOB_STORING,
    } state;
    bool needs_stop; /* the provider's */
    struct timer *timer;
    TAILQ_HEAD(, build_wait) waits;
    char *news;

    void *builder;
    struct build_program program;

    char *folder; /* with `facts`, unless the cache had the result */
    char *facts;
    bool has_failed;
    struct error failure;
};
