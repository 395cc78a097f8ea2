#pragma once

#include <event2/event.h>

#include "sessions/commands/public.h"
#include "sessions/outputs/public.h"

/* Stays with an execution or a command for one client, until it has ended. Output is read from the
 * store or the transcript only as the client has room for it, so one that is slow or that comes
 * back costs no memory. */
struct follower;
struct host_call;
struct owner;
struct session;

struct follower_end {
    const struct command *command; /* NULL for executions */
    bool is_gone;                  /* the command is about to be freed */
    const struct error *err;       /* an execution could not be stored or read; or NULL */
};

/* Only `on_end` is required. Only it and `on_change` may free the follower. */
struct follower_handlers {
    /* There is nothing more to pass on, or the wait is over. A long result may be sent in parts:
     * until the follower is freed, this runs again on each turn of the loop that finds room. With
     * `is_gone` or `err` it runs whether there is room or not, and must free the follower. */
    void (*on_end)(const struct follower_end *end, void *context);

    /* Whether the client can take more. When that turns true, call follower_resume. */
    bool (*has_room)(void *context);

    /* An execution's next output. `flush` runs after each turn's, unless `on_end` does. */
    void (*on_output)(const struct output_event *event, void *context);
    void (*flush)(void *context);

    /* Each open call of a host function, once. With this the follower stands for the caller, and
     * with `claims_calls` it is expected to answer even after it has been freed. */
    void (*on_call)(const struct host_call *call, void *context);
    bool claims_calls;

    /* A command's next piece, which ends at `cursor`. Its bytes may be taken. What a client has not
     * had when the command goes is passed on as gaps. */
    void (*on_piece)(struct piece *piece, const struct transcript_cursor *cursor, void *context);
    enum reading reading;

    /* Runs before any piece is read: the command may have a pid now, or room for input. Returns
     * false if it has freed the follower. */
    bool (*on_change)(struct command *command, void *context);
};

struct followed_executions {
    struct store *store;
    struct session *session; /* NULL if it has stopped */
    const int64_t *keys;     /* copied */
    size_t count;            /* 1 if there is an `on_output` or an `on_call` */
    int64_t after;           /* the number of the last output that the client has */
    int64_t after_call;      /* the same for calls */
};

/* `handlers` is static. Neither of these calls one. */
struct follower *follow_executions(struct event_base *loop, const struct followed_executions *what,
                                   const struct follower_handlers *handlers, void *context);
struct follower *follow_command(struct event_base *loop, struct command *command,
                                struct transcript_cursor cursor,
                                const struct follower_handlers *handlers, void *context);

/* What it followed runs on. */
void follower_free(struct follower *follower);

/* For a client that has withdrawn its request: frees the follower, and in the name of `caller`
 * kills its command, or cancels the execution that it was waiting for. */
void follower_cancel(struct follower *follower, const struct owner *caller);

/* Has `on_end` run after `wait_s` at the latest, which may be INFINITY. */
void follower_limit_wait(struct follower *follower, double wait_s);

/* Passes on what there now is room for. Handlers may run before it returns. */
void follower_resume(struct follower *follower);

/* NULL once it is gone, and for executions. */
struct command *follower_command(const struct follower *follower);
