#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/utf8.h"
#include "protocol/base/worker.h"
#include "sessions/environment/job.h"

enum {
    MAX_RUNNING = 4,
    MAX_RUNNING_PER_OWNER = 2,
    MAX_PER_OWNER = 16,
    MAX_LINE_BYTES = 400,
};

struct builds {
    const struct environments_plan *plan;
    struct workers *workers;
    void (*on_end)(void *context);
    void *context;
    TAILQ_HEAD(, build_job) jobs; /* oldest first */
    struct timer *next;
    bool is_closed;
};

static char *work_directory(const struct environments_plan *plan)
{
    return alloc_format("%s/named/" BUILD_OWNER, plan->state->path);
}

const char *build_wait_news(const struct build_wait *wait)
{
    return wait->job->news;
}

void build_wait_cancel(struct build_wait *wait)
{
    if (wait->job)
        TAILQ_REMOVE(&wait->job->waits, wait, entry);
    wait->job = NULL;
}

void build_progress(struct build *build, const char *line)
{
    struct build_job *job = (struct build_job *)build;
    struct build_wait *wait;
    size_t len = 0;

    free(job->news);
    job->news = alloc_zeroed(MAX_LINE_BYTES + 1);
    for (const char *c = line; *c && len < MAX_LINE_BYTES; c++) {
        if ((unsigned char)*c >= ' ' && *c != '\x7f')
            job->news[len++] = *c;
    }
    utf8_mask_invalid(job->news);
    log_debug(NULL, "%s: %s", job->provider->name, job->news);
    TAILQ_FOREACH (wait, &job->waits, entry)
        wait->on_progress(job->news, wait->context);
}

static void stop_work(struct build_job *job)
{
    command_unwatch(&job->program.watcher);
    if (job->needs_stop && job->provider->stop)
        job->provider->stop(&job->build);
    job->needs_stop = false;
}

static void job_free(struct build_job *job)
{
    if (job->builder)
        job->plan->handlers->free_builder(job->builder);
    timer_free(job->timer);
    buffer_clear(&job->program.output);
    buffer_clear(&job->program.line);
    buffer_clear(&job->program.tail);
    json_decref(job->build.recipe);
    profile_release(job->build.profile);
    free(job->build.directory);
    free(job->scope);
    free(job->owner);
    free(job->news);
    free(job->folder);
    free(job->facts);
    free(job);
}

static void store(void *context)
{
    struct build_job *job = context;
    const char *cache = job->plan->cache;

    job->has_failed =
        job->has_failed ||
        (job->folder && !cache_commit(cache, job->result, job->build.directory, job->folder,
                                      bytes_of(job->facts), &job->failure)) ||
        !cache_link(cache, job->request, job->result, &job->failure);
    cache_trash(cache, job->build.directory);
}

static bool fall_back(struct build_job *job)
{
    if (!job->fallback.text[0] ||
        !cache_link(job->plan->cache, job->request, job->fallback, &(struct error){0}))
        return false;
    build_progress(&job->build, "Could not look for newer versions, so the earlier ones stay");
    return true;
}

static void on_stored(void *context)
{
    struct build_job *job = context;
    struct builds *builds = job->builds;
    struct build_wait *wait;

    if (builds->is_closed)
        return;
    if (job->has_failed) {
        error_wrap(&job->failure, "\"%s\"", job->provider->name);
        log_info(NULL, "a build for %s failed: %s", job->owner, job->failure.message);
        job->has_failed = !fall_back(job);
    } else {
        log_info(NULL, "%s is ready for %s", job->result.text, job->owner);
    }
    TAILQ_REMOVE(&builds->jobs, job, entry);
    while ((wait = TAILQ_FIRST(&job->waits))) {
        build_wait_cancel(wait);
        wait->done(job->has_failed ? &job->failure : NULL, wait->context);
    }
    job_free(job);
    timer_start(builds->next, 0);
    builds->on_end(builds->context);
}

static void on_jail_empty(const struct error *err, void *context)
{
    struct build_job *job = context;

    if (err && !job->has_failed) {
        job->has_failed = true;
        job->failure = *err;
    }
    job->state = JOB_STORING;
    workers_run(job->builds->workers, store, on_stored, job);
}

static void wind_up(void *context)
{
    struct build_job *job = context;

    stop_work(job);
    if (job->builder)
        job->plan->handlers->end_builder(job->builder, on_jail_empty, job);
    else
        on_jail_empty(NULL, job);
}

/* False if it has ended before. */
static bool end(struct build_job *job)
{
    if (job->state != JOB_RUNNING)
        return false;
    job->state = JOB_ENDING;
    timer_start(job->timer, 0);
    return true;
}

bool build_resolved(struct build *build, const json_t *identity)
{
    struct build_job *job = (struct build_job *)build;
    CLEANUP(cache_entry_close) struct cache_entry entry = {.fd = -1};

    if (job->state != JOB_RUNNING)
        return true;
    job->result = cache_id_of(job->provider->name, job->scope, identity);
    return cache_entry_open(&entry, job->plan->cache, job->result) && end(job);
}

void build_succeed(struct build *build, const char *folder, json_t *facts)
{
    struct build_job *job = (struct build_job *)build;

    if (!end(job))
        return;
    job->folder = alloc_string(folder);
    job->facts = json_to_text(facts);
}

void build_fail(struct build *build, const struct error *err)
{
    struct build_job *job = (struct build_job *)build;

    if (!end(job))
        return;
    job->has_failed = true;
    job->failure = *err;
}

/* `owner` is NULL for everyone's. */
static size_t count_jobs(const struct builds *builds, const char *owner, bool with_queued)
{
    const struct build_job *job;
    size_t count = 0;

    TAILQ_FOREACH (job, &builds->jobs, entry)
        count +=
            (with_queued || job->state != JOB_QUEUED) && (!owner || !strcmp(owner, job->owner));
    return count;
}

static bool has_turn(const struct builds *builds, const char *owner)
{
    return count_jobs(builds, NULL, false) < MAX_RUNNING &&
           count_jobs(builds, owner, false) < MAX_RUNNING_PER_OWNER;
}

static void start(struct build_job *job)
{
    struct error err;

    job->state = JOB_RUNNING;
    log_info(NULL, "building %s for %s", job->provider->name, job->owner);
    job->needs_stop = file_make_directories(job->build.directory, 0700, &err);
    if (job->needs_stop)
        job->provider->start(&job->build);
    else
        build_fail(&job->build, &err);
}

static void start_next(void *context)
{
    struct builds *builds = context;
    struct build_job *job;

    TAILQ_FOREACH (job, &builds->jobs, entry) {
        if (job->state == JOB_QUEUED && has_turn(builds, job->owner))
            start(job);
    }
}

static struct build_job *job_new(struct builds *builds, const struct build_order *order)
{
    AUTO_FREE char *parent = work_directory(builds->plan);
    struct build_job *job = alloc_zeroed(sizeof(*job));

    *job = (struct build_job){
        .build = {.recipe = json_incref(order->recipe),
                  .profile = profile_retain(order->profile),
                  .directory = alloc_format("%s/%s", parent, uuid_new().text)},
        .builds = builds,
        .plan = builds->plan,
        .provider = order->provider,
        .scope = alloc_string(order->scope),
        .owner = alloc_string(order->owner),
        .request = order->request,
        .result = order->request,
        .fallback = order->fallback,
        .timer = timer_new(builds->plan->loop, wind_up, job),
        .news = alloc_string(has_turn(builds, order->owner) ? "Starting a build"
                                                            : "Waiting for other builds")};
    TAILQ_INIT(&job->waits);
    TAILQ_INSERT_TAIL(&builds->jobs, job, entry);
    timer_start(builds->next, 0);
    return job;
}

bool builds_join(struct builds *builds, const struct build_order *order, struct build_wait *wait,
                 struct error *err)
{
    struct build_job *job;

    TAILQ_FOREACH (job, &builds->jobs, entry) {
        if (strcmp(job->request.text, order->request.text) == 0)
            break;
    }
    if (!job && count_jobs(builds, order->owner, true) >= MAX_PER_OWNER)
        return error_set(err, ERROR_OVER_QUOTA, "%d of this token's environments are being built",
                         MAX_PER_OWNER);
    if (!job)
        job = job_new(builds, order);
    if (wait) {
        wait->job = job;
        TAILQ_INSERT_TAIL(&job->waits, wait, entry);
    }
    return true;
}

bool builds_use(const struct builds *builds, const struct profile *profile)
{
    const struct build_job *job;

    TAILQ_FOREACH (job, &builds->jobs, entry) {
        if (profile_stands_on(job->build.profile, profile))
            return true;
    }
    return false;
}

struct builds *builds_new(const struct environments_plan *plan, struct workers *workers,
                          void (*on_end)(void *context), void *context)
{
    AUTO_FREE char *leftovers = work_directory(plan);
    struct builds *builds = alloc_zeroed(sizeof(*builds));

    *builds = (struct builds){.plan = plan,
                              .workers = workers,
                              .on_end = on_end,
                              .context = context,
                              .next = timer_new(plan->loop, start_next, builds)};
    TAILQ_INIT(&builds->jobs);
    cache_trash(plan->cache, leftovers);
    return builds;
}

void builds_close(struct builds *builds)
{
    struct build_job *job;

    builds->is_closed = true;
    TAILQ_FOREACH (job, &builds->jobs, entry) {
        while (!TAILQ_EMPTY(&job->waits))
            build_wait_cancel(TAILQ_FIRST(&job->waits));
        stop_work(job);
    }
}

void builds_free(struct builds *builds)
{
    AUTO_FREE char *leftovers = work_directory(builds->plan);
    struct build_job *job;

    while ((job = TAILQ_FIRST(&builds->jobs))) {
        TAILQ_REMOVE(&builds->jobs, job, entry);
        job_free(job);
    }
    if (rmdir(leftovers) < 0)
        cache_trash(builds->plan->cache, leftovers);
    timer_free(builds->next);
    free(builds);
}
