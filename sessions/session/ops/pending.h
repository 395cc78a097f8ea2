#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* An operation of ops.h that is under way. Whoever began it must call pending_then or
 * pending_cancel before returning to the loop. */
struct pending;

/* It lasts only for the call. Members that the operation has no use for are NULL. */
struct outcome {
    const struct error *failure;     /* NULL on success */
    const char *death;               /* with a failure: why the kernel could not start, if so */
    bool is_late;                    /* with a failure: only the wait for a build has ended */
    struct session *session;         /* for a fork, the new one */
    struct kernel *kernel;           /* the one that was to become ready */
    json_t *not_carried;             /* [{"kind", "name"}, ...] */
    json_t *network;                 /* what this operation made of the rules */
    json_t *ports;                   /* an array of numbers */
    const struct file_result *files; /* of a file task */
    const struct review_result *review;
    const struct edit_result *edit;
    json_t *search;
};

/* `done` runs once, from the loop. By then the operation is over, and must not be cancelled. */
void pending_then(struct pending *pending,
                  void (*done)(const struct outcome *outcome, void *context), void *context);

/* `done` will not run. Accepts NULL. */
void pending_cancel(struct pending *pending);
