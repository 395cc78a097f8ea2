#pragma once

#include "sessions/kernel/kernel.h"
#include "sessions/kernel/start_queue.h"
#include "sessions/policy/public.h"

/* The kernels of one session, and the spare that it may have started ahead of time. */
struct kernel_set;
struct sandbox;

/* What the kernels of all sessions start with. */
struct kernel_startup {
    struct start_queue *queue;
    const struct string_list *secrets; /* real paths that no kernel's mounts may hold */
    size_t max_starts_per_owner;       /* one token's kernels that may be starting or waiting to */
    int64_t timeout_ms;
};

struct kernel_set_handlers {
    /* Whether the session takes another kernel now, and if not, why. */
    bool (*may_add)(void *context, struct error *err);

    void (*on_add)(struct kernel *kernel, void *context); /* never for the spare */
    void (*on_remove)(void *context);                     /* a kernel is about to be freed */
    void (*on_use)(void *context);
    void (*on_death)(const struct death *death, void *context);

    /* A kernel has become ready, or has been told to leave. */
    void (*on_change)(void *context);
};

/* The arguments must outlive it. */
struct kernel_set *kernel_set_new(const struct part_context *part, struct sandbox *sandbox,
                                  const struct kernel_startup *startup,
                                  const struct kernel_set_handlers *handlers, void *context);

/* It must be empty. */
void kernel_set_free(struct kernel_set *set);

/* In order of creation, and without the spare; NULL past the last. */
struct kernel *kernel_set_at(const struct kernel_set *set, size_t index);
size_t kernel_set_count(const struct kernel_set *set);

/* Whether even the spare has gone. */
bool kernel_set_is_empty(const struct kernel_set *set);

/* NULL if there is none. It may be the spare. */
struct kernel *kernel_set_by_number(const struct kernel_set *set, uint32_t number);

struct kernel_request {
    const char *spec_name;
    const char *cwd;               /* in the jail; NULL for the workspace */
    const struct string_list *env; /* NAME=VALUE; may be NULL */
    const char *id;                /* the one that it had before its session slept, or NULL */
};

/* Begins to start a kernel. KERNEL_READY or KERNEL_DEAD follows. */
struct kernel *kernel_set_add(struct kernel_set *set, const struct kernel_request *request,
                              struct error *err);

/* The kernel for its id, a kernelspec's name, a language or "sql"; for NULL, the session's usual
 * one, or else its first. One that is not running yet is started. */
struct kernel *kernel_set_choose(struct kernel_set *set, const char *name, struct error *err);

/* The same, but it starts none: `*kernel` is NULL if that one is not running. */
bool kernel_set_find(const struct kernel_set *set, const char *name, struct kernel **kernel,
                     struct error *err);

/* Where in the jail such a kernel starts, which the caller frees, or NULL for the workspace. It is
 * the session's KERNEL_WORKING_DIR, if that leads into a mount or starts from "~". */
struct profile;
struct record;
char *kernel_working_directory(const struct record *record, const struct profile *profile);

/* Fills a zeroed `launch` as for such a kernel, but starts none. */
struct launch;
bool kernel_set_plan(const struct kernel_set *set, const char *spec_name, struct launch *launch,
                     struct error *err);

/* Adds to `mounts` those that a jail needs for such a kernel. */
bool kernel_set_list_mounts(const struct kernel_set *set, const char *spec_name,
                            struct jail_mounts *mounts, struct error *err);

/* Starts a kernel for kernel_set_add to use if it suits. */
struct kernel *kernel_set_add_spare(struct kernel_set *set, const char *spec_name,
                                    struct error *err);

/* As kernel_set_add, for one that an earlier gateway started. It passes on what the shim replays,
 * and does nothing by itself until kernel_settle, once the shim's report has come. */
struct kernel *kernel_set_recover(struct kernel_set *set, const char *id, uint32_t number,
                                  const struct kernel_request *request, struct error *err);

/* The highest number that the shim may know a kernel by. New kernels get higher ones. */
uint32_t kernel_set_last_number(const struct kernel_set *set);
void kernel_set_reserve_number(struct kernel_set *set, uint32_t number);

/* Tells every kernel to leave. With `kills_idle`, one that runs no cell gets no time to tidy up. */
void kernel_set_stop(struct kernel_set *set, bool kills_idle);

/* Returns false if the event breaks the protocol. */
bool kernel_set_take_event(struct kernel_set *set, const struct frame *event, struct error *err);

/* The shim has gone, and with it the processes and all that was sent. */
void kernel_set_lose_sandbox(struct kernel_set *set, const char *why);

/* The `context` of the kernel's set. */
void *kernel_set_context_of(const struct kernel *kernel);

/* The session's limits, which were `before`, have changed. Each kernel's next process is told. */
void kernel_set_follow_limits(struct kernel_set *set, const struct limits *before);
