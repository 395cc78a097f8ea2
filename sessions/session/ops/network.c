#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/ops/internal.h"

struct network_wait {
    struct pending base;
    struct network_change change;
    json_t *network;
};

static void on_applied(void *context)
{
    struct network_wait *wait = context;
    AUTO_JSON json_t *network = wait->network;

    pending_finish(&wait->base, &(struct outcome){.network = network});
}

static void cancel(struct pending *pending)
{
    struct network_wait *wait = (struct network_wait *)pending;

    network_cancel_change(&wait->change);
    json_decref(wait->network);
}

struct pending *ops_set_network(struct session *session, const struct owner *caller, json_t *wish,
                                struct error *err)
{
    AUTO_FREE struct network_wait *wait = pending_new(sizeof(*wait), cancel);

    wait->change = (struct network_change){.done = on_applied, .context = wait};
    if (!ops_check_caller(session_record(session), caller, err) ||
        !session_set_network(session, wish, owner_name(caller), &wait->change, err))
        return NULL;
    wait->network = session_network(session);
    return &TAKE(wait)->base;
}
