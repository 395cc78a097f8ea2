#pragma once

#include "sessions/executions/execution.h"
#include "sessions/executions/runner.h"
#include "sessions/workspace/changes.h"

/* The executions of one kernel, from the moment that each is sent until it is in the store. The
 * runner decides what is sent when. */

struct kernel_queue;

TAILQ_HEAD(executions, execution);

struct kernel_queue_services {
    struct event_base *loop;
    struct session *session;
    struct store *store;
    struct changes *changes;
    bool is_replaying;       /* nothing is finished or answered meanwhile: see recovery.h */
    bool has_pending_writes; /* something of the session's may be waiting for room in the store */

    /* An execution has finished, and is about to be freed. */
    void (*on_finish)(const struct execution *execution, void *context);

    /* The kernel has gone. Free the kernel queue. */
    void (*on_gone)(struct kernel_queue *queue, void *context);
    void *context;
};

struct kernel_queue {
    LIST_ENTRY(kernel_queue) entry;
    struct kernel_queue_services *services;
    struct kernel *kernel;
    struct observer observer;
    struct executions held;          /* of a batch that is still being stored */
    struct executions waiting;       /* ours, not yet sent */
    struct executions withdrawn;     /* never to be sent, and not yet stored as aborted */
    struct executions sent;          /* ours and Jupyter clients' */
    struct executions late;          /* finished, with more output to store */
    struct execution *current;       /* the one of ours among `sent` */
    bool gives_json;                 /* the present process has been asked to */
    bool gives_tables;               /* likewise */
    struct query *seed_query;        /* for the first that waits, if it restores */
    struct query *table_query;       /* for `current` */
    struct changes_wait *files_wait; /* for `current` */
    struct prompter *prompter;
    struct canceller *canceller;
    uint64_t files_mark;
    struct timer *save_timer;
    struct timer *abort_timer;
};

struct kernel_queue *kernel_queue_new(struct kernel_queue_services *services,
                                      struct kernel *kernel);
void kernel_queue_free(struct kernel_queue *queue);

/* Puts an execution last on one of the lists, or on none, and takes it off any other. */
void kernel_queue_place(struct kernel_queue *queue, struct execution *execution,
                        enum execution_place place);

/* Sends the first that waits. The kernel queue has no `current`. */
void kernel_queue_send_next(struct kernel_queue *queue);

/* Follows an execution that someone else has sent. */
void kernel_queue_follow(struct kernel_queue *queue, struct execution *execution);

/* Finishes one that waits, without running it. */
void kernel_queue_abort(struct kernel_queue *queue, struct execution *execution);

/* The same for all that wait, or else for all of a batch that wait or are held. None of them will
 * run, but a long queue takes many turns of the loop to finish. */
void kernel_queue_withdraw(struct kernel_queue *queue, uint64_t batch);

/* Interrupts one that was sent, as soon as it runs. */
void kernel_queue_cancel(struct kernel_queue *queue, struct execution *execution);

/* Finishes one that was sent, and of which nothing more will be heard. */
void kernel_queue_complete(struct kernel_queue *queue, struct execution *execution);

/* As runner_note_restart. */
bool kernel_queue_note_restart(struct kernel_queue *queue, struct error *err);

/* As runner_save. */
bool kernel_queue_save(struct kernel_queue *queue);
