#include "protocol/base/worker.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/watch.h"

enum {
    SHARES = 4 /* this many parties can take all the threads between them */
};

struct job {
    STAILQ_ENTRY(job) entry;
    struct party *party; /* or NULL */
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

STAILQ_HEAD(job_queue, job);

/* It lasts for as long as it has jobs, and only the loop sees it. */
struct party {
    TAILQ_ENTRY(party) entry;
    char *name;
    struct job_queue held_back;
    size_t running;
};

struct workers {
    int wakeup;
    struct watch *watch;
    size_t unfinished;
    size_t thread_count;
    size_t max_threads;
    pthread_t *threads;
    TAILQ_HEAD(, party) parties; /* the one served longest ago comes first */

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct job_queue waiting;
    struct job_queue finished;
    bool closing;
};

static struct job *pop(struct job_queue *queue)
{
    struct job *job = STAILQ_FIRST(queue);

    if (job)
        STAILQ_REMOVE_HEAD(queue, entry);
    return job;
}

static void perform(struct workers *workers, struct job *job)
{
    job->work(job->context);
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->finished, job, entry);
    pthread_mutex_unlock(&workers->lock);
    eventfd_write(workers->wakeup, 1);
}

static void *run_thread(void *context)
{
    struct workers *workers = context;

    for (;;) {
        pthread_mutex_lock(&workers->lock);
        while (STAILQ_EMPTY(&workers->waiting) && !workers->closing)
            pthread_cond_wait(&workers->changed, &workers->lock);

        struct job *job = pop(&workers->waiting);
        pthread_mutex_unlock(&workers->lock);
        if (!job)
            return NULL;
        perform(workers, job);
    }
}

static void give_turns(struct workers *workers);

static void end_turn(struct workers *workers, struct party *party)
{
    if (!party || --party->running > 0 || !STAILQ_EMPTY(&party->held_back))
        return;
    TAILQ_REMOVE(&workers->parties, party, entry);
    free(party->name);
    free(party);
}

/* Waits if no job has finished. */
static void collect(void *context)
{
    struct workers *workers = context;
    struct job_queue finished = STAILQ_HEAD_INITIALIZER(finished);
    eventfd_t count;

    eventfd_read(workers->wakeup, &count);
    pthread_mutex_lock(&workers->lock);
    STAILQ_CONCAT(&finished, &workers->finished);
    pthread_mutex_unlock(&workers->lock);

    for (struct job *job; (job = pop(&finished)); free(job)) {
        workers->unfinished--;
        end_turn(workers, job->party);
        give_turns(workers);
        if (job->done)
            job->done(job->context);
    }
}

static void add_thread(struct workers *workers)
{
    sigset_t all;
    sigset_t previous;

    /* Signals are the loop's business. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&workers->threads[workers->thread_count], NULL, run_thread, workers) == 0)
        workers->thread_count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void start(struct workers *workers, struct job *job)
{
    if (++workers->unfinished > workers->thread_count &&
        workers->thread_count < workers->max_threads)
        add_thread(workers);

    /* A host that refuses threads gets a slow answer rather than none. */
    if (workers->thread_count == 0) {
        perform(workers, job);
        return;
    }
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, job, entry);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

static struct party *next_party(const struct workers *workers)
{
    size_t fewest = MAX(workers->max_threads / SHARES, 1);
    struct party *next = NULL;
    struct party *party;

    TAILQ_FOREACH (party, &workers->parties, entry) {
        if (party->running < fewest && !STAILQ_EMPTY(&party->held_back)) {
            fewest = party->running;
            next = party;
        }
    }
    return next;
}

static void give_turns(struct workers *workers)
{
    struct party *party;

    while (workers->unfinished < workers->max_threads && (party = next_party(workers))) {
        TAILQ_REMOVE(&workers->parties, party, entry);
        TAILQ_INSERT_TAIL(&workers->parties, party, entry);
        party->running++;
        start(workers, pop(&party->held_back));
    }
}

static struct party *find_party(struct workers *workers, const char *name)
{
    struct party *party;

    TAILQ_FOREACH (party, &workers->parties, entry) {
        if (strcmp(party->name, name) == 0)
            return party;
    }
    party = alloc_zeroed(sizeof(*party));
    party->name = alloc_string(name);
    STAILQ_INIT(&party->held_back);
    TAILQ_INSERT_HEAD(&workers->parties, party, entry);
    return party;
}

void workers_run(struct workers *workers, void (*work)(void *context), void (*done)(void *context),
                 void *context)
{
    struct job *job = alloc_zeroed(sizeof(*job));

    *job = (struct job){.work = work, .done = done, .context = context};
    start(workers, job);
}

void workers_run_for(struct workers *workers, const char *party, void (*work)(void *context),
                     void (*done)(void *context), void *context)
{
    struct job *job = alloc_zeroed(sizeof(*job));

    *job = (struct job){
        .party = find_party(workers, party), .work = work, .done = done, .context = context};
    STAILQ_INSERT_TAIL(&job->party->held_back, job, entry);
    give_turns(workers);
}

struct workers *workers_new(struct event_base *loop, size_t max_threads, struct error *err)
{
    int wakeup = eventfd(0, EFD_CLOEXEC);

    if (wakeup < 0) {
        error_errno(err, "create an eventfd");
        return NULL;
    }

    struct workers *workers = alloc_zeroed(sizeof(*workers));
    workers->wakeup = wakeup;
    workers->watch = watch_readable(loop, wakeup, collect, workers);
    workers->max_threads = max_threads;
    workers->threads = alloc_resize(NULL, max_threads, sizeof(*workers->threads));
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    TAILQ_INIT(&workers->parties);
    STAILQ_INIT(&workers->waiting);
    STAILQ_INIT(&workers->finished);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    while (workers->unfinished > 0)
        collect(workers);

    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);

    watch_free(workers->watch);
    close(workers->wakeup);
    free(workers->threads);
    free(workers);
}
