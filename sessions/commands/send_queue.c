#include "sessions/commands/send_queue.h"

#include "protocol/base/alloc.h"
#include "sessions/session/session_internal.h"

#define MAX_WAITING_BYTES (8 * MIB)

struct parcel {
    STAILQ_ENTRY(parcel) next;
    struct frame frame;
};

struct courier {
    struct session *session;
    void (*on_failure)(const struct error *err, void *context);
    void *context;
    struct jail_mounts mounts;
    struct preparation preparation;
    bool ready;
    STAILQ_HEAD(, parcel) waiting;
    size_t waiting_bytes;
};

/* Sends what waited if the jail is ready, and drops it if not. */
static void empty(struct courier *courier)
{
    struct parcel *parcel;

    while ((parcel = STAILQ_FIRST(&courier->waiting))) {
        STAILQ_REMOVE_HEAD(&courier->waiting, next);
        if (courier->ready)
            shim_send(session_running_shim(courier->session), parcel->frame, NULL);
        blob_release(parcel->frame.body);
        free(parcel);
    }
    courier->waiting_bytes = 0;
}

static void on_prepared(const struct error *err, void *context)
{
    struct courier *courier = context;

    courier->ready = !err;
    empty(courier);
    if (err)
        courier->on_failure(err, courier->context);
}

struct courier *courier_new(struct session *session,
                            void (*on_failure)(const struct error *err, void *context),
                            void *context)
{
    struct courier *courier = alloc_zeroed(sizeof(*courier));

    courier->session = session;
    courier->on_failure = on_failure;
    courier->context = context;
    courier->preparation =
        (struct preparation){.mounts = &courier->mounts, .done = on_prepared, .context = courier};
    STAILQ_INIT(&courier->waiting);
    return courier;
}

void courier_free(struct courier *courier)
{
    if (!courier)
        return;
    courier_reset(courier);
    jail_mounts_clear(&courier->mounts);
    free(courier);
}

void courier_require(struct courier *courier, const struct jail_mounts *mounts)
{
    jail_mounts_extend(&courier->mounts, mounts);
}

bool courier_open(struct courier *courier, struct error *err)
{
    struct sandbox *sandbox = session_sandbox(courier->session, err);

    if (!sandbox)
        return false;
    if (courier->waiting_bytes >= MAX_WAITING_BYTES || !shim_has_room(sandbox_shim(sandbox)))
        return error_set(err, ERROR_UNAVAILABLE, "too much is on its way to the session's jail");
    if (!courier->ready && !courier->preparation.sandbox)
        sandbox_prepare(sandbox, &courier->preparation);
    return true;
}

void courier_send(struct courier *courier, enum control_request type, uint32_t target,
                  uint32_t argument, struct blob *body)
{
    struct parcel *parcel = alloc_zeroed(sizeof(*parcel));

    parcel->frame =
        (struct frame){{.type = (uint16_t)type, .target = target, .argument = argument}, body};
    STAILQ_INSERT_TAIL(&courier->waiting, parcel, next);
    courier->waiting_bytes += sizeof(*parcel) + blob_bytes(body).len;
    if (courier->ready)
        empty(courier);
}

void courier_assume_jail(struct courier *courier)
{
    courier->ready = true;
}

void courier_reset(struct courier *courier)
{
    sandbox_cancel(&courier->preparation);
    courier->ready = false;
    empty(courier);
}
