#include "sessions/kernel/starter.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

void starter_note_cold(struct starter *starter, const char *why)
{
    starter->source = "cold";
    alloc_replace(&starter->why_cold, why);
}

void starter_restore_source(struct starter *starter, const char *source, const char *why_cold)
{
    static const char *const sources[] = {"cold", "template", "pool", "fork", "checkpoint"};

    for (size_t i = 0; source && i < ARRAY_LEN(sources); i++) {
        if (strcmp(sources[i], source) == 0)
            starter->source = sources[i];
    }
    alloc_replace(&starter->why_cold, why_cold);
}

static void ask_shim(struct starter *starter, int seed_socket, const char *source, bool or_cold)
{
    json_t *json = json_copy(starter->launch->request);
    struct rights rights = {{seed_socket}, seed_socket >= 0};

    json_object_set_new(json, "or_cold", json_boolean(or_cold));

    struct frame frame = {{.type = REQUEST_START_KERNEL, .target = starter->number},
                          control_encode(json)};
    shim_send(sandbox_shim(starter->sandbox), frame, &rights);
    blob_release(frame.body);
    starter->source = source;
    starter->is_active = false;
    starter->handlers->on_done(NULL, starter->context);
}

static void on_prepared(const struct error *err, void *context)
{
    struct starter *starter = context;
    struct error why_cold;

    free(TAKE(starter->why_cold));
    if (err) {
        starter->handlers->on_done(err, starter->context);
        return;
    }
    if (starter->seed_socket >= 0) {
        ask_shim(starter, fd_take(&starter->seed_socket), starter->seed_socket_source, false);
        return;
    }

    int seed_socket =
        sandbox_order_from_template(starter->sandbox, starter->launch, &starter->wait, &why_cold);
    if (starter->wait.is_waiting)
        return;
    if (seed_socket < 0)
        starter_note_cold(starter, why_cold.message);
    ask_shim(starter, seed_socket, seed_socket < 0 ? "cold" : "template", true);
}

/* Also after a wait for the template, since the jail may have ended meanwhile. */
static void prepare(void *context)
{
    struct starter *starter = context;
    struct error err;

    if (sandbox_start(starter->sandbox, &err))
        sandbox_prepare(starter->sandbox, &starter->preparation);
    else
        starter->handlers->on_done(&err, starter->context);
}

static void on_admitted(void *context)
{
    struct starter *starter = context;

    starter->handlers->on_admitted(starter->context);
    prepare(starter);
}

void starter_begin(struct starter *starter)
{
    starter_stop(starter);
    starter->is_active = true;
    if (!starter->is_held)
        start_queue_enter(starter->queue, &starter->ticket, starter->part->record->owner);
    else if (starter->holder)
        timer_start(starter->holder, 0);
}

void starter_stop(struct starter *starter)
{
    starter->is_active = false;
    sandbox_cancel(&starter->preparation);
    template_cancel_wait(&starter->wait);
    timer_stop(starter->timer);
    start_queue_leave(starter->queue, &starter->ticket);
}

void starter_hold(struct starter *starter, struct timer *holder)
{
    starter->is_held = true;
    starter->holder = holder;
    if (starter->is_active)
        starter_begin(starter);
}

void starter_release(struct starter *starter, int seed_socket, const char *source)
{
    starter->is_held = false;
    starter->holder = NULL;
    fd_close(&starter->seed_socket);
    starter->seed_socket = seed_socket;
    starter->seed_socket_source = source;
    if (starter->is_active)
        starter_begin(starter);
}

void starter_init(struct starter *starter, const struct part_context *part, struct sandbox *sandbox,
                  struct start_queue *queue, uint32_t number, const struct launch *launch,
                  const struct starter_handlers *handlers, void *context)
{
    struct timer *timer = timer_new(part->loop, prepare, starter);

    *starter = (struct starter){
        .part = part,
        .sandbox = sandbox,
        .queue = queue,
        .number = number,
        .launch = launch,
        .handlers = handlers,
        .context = context,
        .ticket = {.admitted = on_admitted, .context = starter},
        .preparation = {.mounts = &launch->mounts, .done = on_prepared, .context = starter},
        .wait = {.timer = timer},
        .timer = timer,
        .seed_socket = -1,
    };
}

void starter_clear(struct starter *starter)
{
    starter_stop(starter);
    timer_free(starter->timer);
    fd_close(&starter->seed_socket);
    free(starter->why_cold);
}
