#pragma once

#include "sessions/kernel/start_queue.h"
#include "sessions/kernelspec/public.h"
#include "sessions/sandbox/public.h"

/* Brings about a kernel's next process: waits for its turn, for the jail and for a template, and
 * then asks the shim. It lives in the kernel. */

struct starter_handlers {
    void (*on_admitted)(void *context);

    /* `err` is NULL if the shim has been asked. */
    void (*on_done)(const struct error *err, void *context);
};

struct starter {
    /* Where the latest process came from: "cold", "template", "pool", "fork" or "checkpoint". */
    const char *source;
    char *why_cold; /* or NULL */

    const struct part_context *part;
    struct sandbox *sandbox;
    struct start_queue *queue;
    uint32_t number;
    const struct launch *launch;
    const struct starter_handlers *handlers;
    void *context;
    struct ticket ticket;
    struct preparation preparation;
    struct template_wait wait;
    struct timer *timer;
    bool is_active;

    bool is_held;
    struct timer *holder;
    int seed_socket; /* to a seed's child, or -1 */
    const char *seed_socket_source;
};

/* The arguments must outlive it. */
void starter_init(struct starter *starter, const struct part_context *part, struct sandbox *sandbox,
                  struct start_queue *queue, uint32_t number, const struct launch *launch,
                  const struct starter_handlers *handlers, void *context);
void starter_clear(struct starter *starter);

void starter_begin(struct starter *starter);

/* Gives up its turn, and whatever it waits for. */
void starter_stop(struct starter *starter);

/* Keeps the next process from starting until starter_release. `holder`, which may be NULL, is
 * started once the kernel has no process. */
void starter_hold(struct starter *starter, struct timer *holder);

/* Takes over `seed_socket`. Unless that is -1, the next process is the child of a seed that holds
 * its other end, and `source` names the seed. Accepts a starter that is not held. */
void starter_release(struct starter *starter, int seed_socket, const char *source);

/* Sets both from their stored forms, either of which may be NULL. */
void starter_restore_source(struct starter *starter, const char *source, const char *why_cold);

void starter_note_cold(struct starter *starter, const char *why);
