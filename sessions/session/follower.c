#include "sessions/session/follower.h"

#include <errno.h>
#include <math.h>
#include <signal.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/executions/public.h"
#include "sessions/session/ops.h"

/* What one turn of the loop reads from the store, but at least one output. Each counts for more
 * than its size. */
enum {
    TURN_BYTES = 256 * 1024,
    OUTPUT_BYTES = 4096
};

struct follower {
    const struct follower_handlers *handlers;
    void *context;
    struct timer *next_turn;
    struct timer *deadline;
    bool is_over; /* only on_end is left to run */

    struct command_watcher command_watcher;
    struct transcript_cursor cursor;

    struct watcher watcher;
    struct session *session; /* these two are valid for as long as the watcher is watching */
    struct runner *runner;
    struct store *store;
    int64_t after;
    int64_t after_call;
    size_t turn_bytes;
    size_t watched_count;
    size_t count;
    int64_t keys[];
};

static bool has_room(const struct follower *follower)
{
    return !follower->handlers->has_room || follower->handlers->has_room(follower->context);
}

static void fail(struct follower *follower, const struct error *err)
{
    follower->handlers->on_end(&(struct follower_end){.err = err}, follower->context);
}

static void send_end(struct follower *follower)
{
    follower->is_over = true;
    if (!has_room(follower))
        return;
    timer_start(follower->next_turn, 0);
    follower->handlers->on_end(&(struct follower_end){.command = follower_command(follower)},
                               follower->context);
}

static bool may_read_more(const struct follower *follower)
{
    return follower->turn_bytes < TURN_BYTES && has_room(follower);
}

static bool pass_output(const struct output_event *event, void *context)
{
    struct follower *follower = context;

    follower->handlers->on_output(event, follower->context);
    follower->after = event->number;
    follower->turn_bytes += OUTPUT_BYTES + event->content.len;
    return may_read_more(follower);
}

static void pass_calls(struct follower *follower)
{
    const struct follower_handlers *handlers = follower->handlers;
    struct host_calls *calls =
        follower->watcher.is_watching ? runner_calls(follower->runner, follower->keys[0]) : NULL;
    struct host_call call;

    while (has_room(follower) &&
           host_calls_next(calls, follower->after_call, handlers->claims_calls, &call)) {
        follower->after_call = call.id;
        handlers->on_call(&call, follower->context);
    }
}

static void advance_executions(struct follower *follower)
{
    const struct follower_handlers *handlers = follower->handlers;
    struct error err;

    follower->turn_bytes = 0;
    if (handlers->on_call)
        pass_calls(follower);
    if (!has_room(follower))
        return;
    if (handlers->on_output && !history_replay(follower->store, follower->keys[0], follower->after,
                                               pass_output, follower, &err)) {
        fail(follower, &err);
        return;
    }

    bool has_caught_up = may_read_more(follower);
    if (has_caught_up && !follower->watcher.is_watching) {
        send_end(follower);
        return;
    }
    if (handlers->flush)
        handlers->flush(follower->context);
    if (!has_caught_up && has_room(follower))
        timer_start(follower->next_turn, 0);
}

static void advance_command(struct follower *follower, struct command *command)
{
    const struct follower_handlers *handlers = follower->handlers;
    bool has_more = handlers->on_piece != NULL;
    struct piece piece = {0};

    if (handlers->on_change && !handlers->on_change(command, follower->context))
        return;
    while (has_more && has_room(follower)) {
        has_more = transcript_read(command_transcript(command), &follower->cursor,
                                   handlers->reading, &piece);
        if (has_more)
            handlers->on_piece(&piece, &follower->cursor, follower->context);
    }
    buffer_clear(&piece.bytes);
    if (!has_more && !command_is_running(command))
        send_end(follower);
}

void follower_resume(struct follower *follower)
{
    if (follower->is_over)
        send_end(follower);
    else if (follower_command(follower))
        advance_command(follower, follower_command(follower));
    else
        advance_executions(follower);
}

static void on_wake(void *context)
{
    follower_resume(context);
}

static void on_deadline(void *context)
{
    send_end(context);
}

static void watch_next(struct follower *follower)
{
    while (follower->runner && follower->watched_count < follower->count) {
        if (runner_watch(follower->runner, follower->keys[follower->watched_count++],
                         &follower->watcher))
            return;
    }
}

static void on_progress(bool finished, const struct error *unsaved, void *context)
{
    struct follower *follower = context;

    if (unsaved) {
        struct error err = *unsaved;

        error_wrap(&err, "the cell ran, but its result %s",
                   err.errnum == ENOSPC ? "can be read only once there is room to store it"
                                        : "could not be kept");
        fail(follower, &err);
        return;
    }
    if (finished)
        watch_next(follower);
    follower_resume(follower);
}

static void on_command_gone(const struct command *command, void *context)
{
    struct follower *follower = context;
    const struct follower_handlers *handlers = follower->handlers;
    struct piece gap = {0};

    while (handlers->on_piece &&
           transcript_skip(command_transcript(command), &follower->cursor, &gap)) {
        handlers->on_piece(&gap, &follower->cursor, follower->context);
        buffer_clear(&gap.bytes);
    }
    handlers->on_end(&(struct follower_end){.command = command, .is_gone = true},
                     follower->context);
}

static struct follower *follower_new(struct event_base *loop, size_t key_count,
                                     const struct follower_handlers *handlers, void *context)
{
    struct follower *follower = alloc_zeroed(sizeof(*follower) + key_count * sizeof(int64_t));

    follower->handlers = handlers;
    follower->context = context;
    follower->next_turn = timer_new(loop, on_wake, follower);
    follower->deadline = timer_new(loop, on_deadline, follower);
    return follower;
}

struct follower *follow_executions(struct event_base *loop, const struct followed_executions *what,
                                   const struct follower_handlers *handlers, void *context)
{
    struct follower *follower = follower_new(loop, what->count, handlers, context);

    for (; follower->count < what->count; follower->count++)
        follower->keys[follower->count] = what->keys[follower->count];
    follower->store = what->store;
    follower->session = what->session;
    follower->runner = what->session ? session_runner(what->session) : NULL;
    follower->after = what->after;
    follower->after_call = what->after_call;
    follower->watcher = (struct watcher){
        .on_progress = on_progress, .context = follower, .takes_calls = handlers->on_call != NULL};
    watch_next(follower);
    if (handlers->on_output || !follower->watcher.is_watching)
        timer_start(follower->next_turn, 0);
    return follower;
}

struct follower *follow_command(struct event_base *loop, struct command *command,
                                struct transcript_cursor cursor,
                                const struct follower_handlers *handlers, void *context)
{
    struct follower *follower = follower_new(loop, 0, handlers, context);

    follower->cursor = cursor;
    follower->command_watcher = (struct command_watcher){
        .on_change = on_wake, .on_gone = on_command_gone, .context = follower};
    command_watch(command, &follower->command_watcher);
    return follower;
}

void follower_free(struct follower *follower)
{
    if (!follower)
        return;
    command_unwatch(&follower->command_watcher);
    watcher_remove(&follower->watcher);
    timer_free(follower->next_turn);
    timer_free(follower->deadline);
    free(follower);
}

void follower_cancel(struct follower *follower, const struct owner *caller)
{
    struct command *command = follower_command(follower);
    struct session *session = follower->watcher.is_watching ? follower->session : NULL;
    int64_t key = session ? follower->keys[follower->watched_count - 1] : 0;

    follower_free(follower);
    if (command)
        command_signal(command, SIGKILL, &(struct error){0});
    else if (session)
        ops_cancel_execution(session, caller, key, &(struct error){0});
}

void follower_limit_wait(struct follower *follower, double wait_s)
{
    if (isfinite(wait_s))
        timer_start(follower->deadline, (int64_t)ceil(wait_s * 1000));
}

struct command *follower_command(const struct follower *follower)
{
    return follower->command_watcher.command;
}
