#include "gateway/fronts/jupyter/parking.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

struct parked {
    LIST_ENTRY(parked) entry;
    struct registry *registry;
    struct uuid id;
    struct uuid session;
    struct ws_clients *ws_clients;
    struct timer *timer;
    struct pending *stopping;
};

static struct ws_clients *unpark(struct parked *parked)
{
    struct ws_clients *ws_clients = parked->ws_clients;

    LIST_REMOVE(parked, entry);
    ws_clients_watch(ws_clients, NULL);
    pending_cancel(parked->stopping);
    timer_free(parked->timer);
    free(parked);
    return ws_clients;
}

struct ws_clients *parking_take(struct registry *registry, const char *id)
{
    struct parked *parked;

    LIST_FOREACH (parked, &registry->parked, entry) {
        if (strcmp(parked->id.text, id) == 0)
            return unpark(parked);
    }
    return NULL;
}

void parking_clear(struct registry *registry, const char *session_id)
{
    struct parked *next;

    for (struct parked *parked = LIST_FIRST(&registry->parked); parked; parked = next) {
        next = LIST_NEXT(parked, entry);
        if (!session_id || strcmp(parked->session.text, session_id) == 0)
            ws_clients_free(unpark(parked));
    }
}

void parking_send_away(struct registry *registry, const char *session_id)
{
    struct parked *parked;
    struct served *served;

    LIST_FOREACH (parked, &registry->parked, entry) {
        if (session_id && strcmp(parked->session.text, session_id) != 0)
            continue;
        ws_clients_send_away(parked->ws_clients);
        timer_start(parked->timer, 0);
    }
    TAILQ_FOREACH (served, &registry->kernels, entry) {
        if (session_id &&
            strcmp(session_record(kernel_session(served->kernel))->id.text, session_id) == 0)
            ws_clients_send_away(served->ws_clients);
    }
}

static void on_resumable(const struct outcome *outcome, void *context)
{
    struct parked *parked = context;

    parked->stopping = NULL;
    if (outcome->failure)
        ws_clients_refuse_held(parked->ws_clients, outcome->failure->message);
    timer_start(parked->timer, 0);
}

/* A session that wakes takes its clients back within the call, which frees `parked`. */
static void wake(struct parked *parked, struct owner *caller)
{
    struct registry *registry = parked->registry;
    struct uuid id = parked->id;
    AUTO_FOUND struct found found = {0};
    struct error err;
    bool is_awake = ops_find(registry->manager, caller, parked->session.text, &found, &err) &&
                    ops_wake(registry->manager, caller, &found, registry->options->profiles, &err);

    LIST_FOREACH (parked, &registry->parked, entry) {
        if (strcmp(parked->id.text, id.text) != 0)
            continue;
        if (is_awake) /* but without this kernel */
            ws_clients_free(unpark(parked));
        else
            ws_clients_refuse_held(parked->ws_clients, err.message);
        return;
    }
}

static void review(void *context)
{
    struct parked *parked = context;
    struct owner *sender = ws_clients_first_sender(parked->ws_clients);

    if (parked->stopping)
        return;
    if (!sender && ws_clients_connections(parked->ws_clients) == 0)
        ws_clients_free(unpark(parked));
    if (!sender)
        return;
    parked->stopping = ops_await_resumable(parked->registry->manager, parked->session.text);
    if (parked->stopping)
        pending_then(parked->stopping, on_resumable, parked);
    else
        wake(parked, sender);
}

void parking_keep(struct served *served)
{
    struct parked *parked = alloc_zeroed(sizeof(*parked));

    *parked = (struct parked){.registry = served->registry,
                              .id = uuid_of(served->id),
                              .session = session_record(kernel_session(served->kernel))->id,
                              .ws_clients = TAKE(served->ws_clients),
                              .timer = timer_new(served->registry->loop, review, parked)};
    LIST_INSERT_HEAD(&served->registry->parked, parked, entry);
    ws_clients_set_kernel(parked->ws_clients, NULL);
    ws_clients_watch(parked->ws_clients, parked->timer);
    timer_start(parked->timer, 0);
}
