#pragma once

#include <sys/queue.h>

#include "sessions/executions/options.h"
#include "sessions/executions/status.h"
#include "sessions/kernel/public.h"
#include "sessions/sandbox/public.h"

/* Runs a session's executions, and records them with those of its Jupyter clients. Each kernel
 * takes one of ours at a time, in order, so that the rest can still be cancelled and a failure in
 * one never aborts another. history.h reads the results. */
struct runner;

struct execution_request {
    struct bytes code;
    const char *kernel;       /* as for kernel_set_choose */
    const char *cell_id;      /* NULL to append a cell */
    bool kernel_is_notebooks; /* `kernel` is not the cell's own choice, so it is not noted there */
    struct idempotency idempotency;
    struct execution_options options;
};

/* Stores and queues an execution, and sets `*key`. A repeated idempotency key gives the key of the
 * first execution instead. */
bool runner_submit(struct runner *runner, const struct execution_request *request, int64_t *key,
                   struct error *err);

/* Aborts an execution that is waiting, and interrupts one that is running. */
void runner_cancel(struct runner *runner, int64_t key);

/* Aborts all that wait for `kernel`, or that belong to `batch`. Either may be 0. None of them will
 * run, but those of a long queue are stored as aborted over many turns of the loop. */
void runner_abort_waiting(struct runner *runner, const struct kernel *kernel, uint64_t batch);

/* A user has asked for the kernel to be restarted: see state_log_restart. */
void runner_note_restart(struct runner *runner, const struct kernel *kernel);

/* `kernel` is a fork of the parent's, and so needs none of the set-up that the parent's has had. */
void runner_inherit(struct runner *runner, const struct kernel *kernel, const struct runner *parent,
                    const struct kernel *parent_kernel);

/* Lives in whatever waits for an execution. Set the first three members, and zero the rest. */
struct watcher {
    /* More of it is in the store. Once `finished`, the watcher has been removed, and `err` is set
     * if the result could not be stored. Before that it may remove itself, but no other. */
    void (*on_progress)(bool finished, const struct error *err, void *context);
    void *context;
    bool takes_calls; /* it stands for the caller: on_progress also runs for each new call */
    LIST_ENTRY(watcher) entry;
    bool is_watching;
};

/* Returns false if that execution has finished. */
bool runner_watch(struct runner *runner, int64_t key, struct watcher *watcher);

/* NULL unless that execution is running, and has been offered functions. */
struct host_calls *runner_calls(const struct runner *runner, int64_t key);

/* Accepts one that is not watching. */
void watcher_remove(struct watcher *watcher);

/* Records a message that a Jupyter client has sent to `kernel`, if it runs a cell or answers one.
 */
void runner_note_request(struct runner *runner, struct kernel *kernel,
                         const struct message *message);

/* The rest is for the session. */

/* All of these outlive the runner, but the kernels themselves go before it is freed. */
struct runner_parts {
    const struct part_context *part;
    struct kernel_set *kernels;
    const struct sandbox *sandbox;
    struct pending_writes *pending_writes;
    struct change_hub *change_hub;
};

struct runner_handlers {
    bool (*is_ending)(void *context);
    void (*on_finish)(enum execution_status status, int64_t duration_us, void *context);
};

struct runner *runner_new(const struct runner_parts *parts, const struct runner_handlers *handlers,
                          void *context);
void runner_follow_kernel(struct runner *runner, struct kernel *kernel);
void runner_free(struct runner *runner);

/* Stores the output that is waiting. Returns whether nothing is left to store. */
bool runner_save(struct runner *runner);

/* Its workspace, in which nothing has run yet, has had something mounted on it. */
void runner_reopen_workspace(struct runner *runner, struct change_hub *change_hub);
