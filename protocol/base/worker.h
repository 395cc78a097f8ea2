#pragma once

#include <event2/event.h>

#include "protocol/base/error.h"

/* Threads for work that would block the loop. They start when first needed. With one thread, jobs
 * run in the order given. */
struct workers;

struct workers *workers_new(struct event_base *loop, size_t max_threads, struct error *err);

/* Finishes every job first, `done` included. */
void workers_free(struct workers *workers);

/* Runs `work` on a thread, and then `done`, which may be NULL, on the loop. The queue has no limit
 * of its own: each caller keeps a bounded number of jobs in it. */
void workers_run(struct workers *workers, void (*work)(void *context), void (*done)(void *context),
                 void *context);

/* As workers_run, but among jobs that take turns: one party's wait behind its own, and leave three
 * quarters of the threads to others. A thread that comes free goes to the party that has fewest. */
void workers_run_for(struct workers *workers, const char *party, void (*work)(void *context),
                     void (*done)(void *context), void *context);
