#include "sessions/commands/send_queue.h"

#include "protocol/base/alloc.h"
#include "sessions/sandbox/public.h"

#define MAX_WAITING_BYTES (8 * MIB)

struct queued_frame {
    STAILQ_ENTRY(queued_frame) next;
    struct frame frame;
};

struct send_queue {
    struct sandbox *sandbox;
    void (*on_failure)(const struct error *err, void *context);
    void *context;
    struct jail_mounts mounts;
    struct preparation preparation;
    bool ready;
    STAILQ_HEAD(, queued_frame) waiting;
    size_t waiting_bytes;
};

/* Sends what waited if the jail is ready, and drops it if not. */
static void empty(struct send_queue *send_queue)
{
    struct queued_frame *queued;

    while ((queued = STAILQ_FIRST(&send_queue->waiting))) {
        STAILQ_REMOVE_HEAD(&send_queue->waiting, next);
        if (send_queue->ready)
            shim_send(sandbox_shim(send_queue->sandbox), queued->frame, NULL);
        blob_release(queued->frame.body);
        free(queued);
    }
    send_queue->waiting_bytes = 0;
}

static void on_prepared(const struct error *err, void *context)
{
    struct send_queue *send_queue = context;

    send_queue->ready = !err;
    empty(send_queue);
    if (err)
        send_queue->on_failure(err, send_queue->context);
}

struct send_queue *send_queue_new(struct sandbox *sandbox,
                                  void (*on_failure)(const struct error *err, void *context),
                                  void *context)
{
    struct send_queue *send_queue = alloc_zeroed(sizeof(*send_queue));

    send_queue->sandbox = sandbox;
    send_queue->on_failure = on_failure;
    send_queue->context = context;
    send_queue->preparation = (struct preparation){
        .mounts = &send_queue->mounts, .done = on_prepared, .context = send_queue};
    STAILQ_INIT(&send_queue->waiting);
    return send_queue;
}

void send_queue_free(struct send_queue *send_queue)
{
    if (!send_queue)
        return;
    send_queue_reset(send_queue);
    jail_mounts_clear(&send_queue->mounts);
    free(send_queue);
}

void send_queue_require(struct send_queue *send_queue, const struct jail_mounts *mounts)
{
    jail_mounts_extend(&send_queue->mounts, mounts);
}

bool send_queue_open(struct send_queue *send_queue, struct error *err)
{
    struct sandbox *sandbox = send_queue->sandbox;

    if (!sandbox_start(sandbox, err))
        return false;
    if (send_queue->waiting_bytes >= MAX_WAITING_BYTES || !shim_has_room(sandbox_shim(sandbox)))
        return error_set(err, ERROR_UNAVAILABLE, "too much is on its way to the session's jail");
    if (!send_queue->ready && !send_queue->preparation.sandbox)
        sandbox_prepare(sandbox, &send_queue->preparation);
    return true;
}

void send_queue_send(struct send_queue *send_queue, enum control_request type, uint32_t target,
                     uint32_t argument, struct blob *body)
{
    struct queued_frame *queued = alloc_zeroed(sizeof(*queued));

    queued->frame =
        (struct frame){{.type = (uint16_t)type, .target = target, .argument = argument}, body};
    STAILQ_INSERT_TAIL(&send_queue->waiting, queued, next);
    send_queue->waiting_bytes += sizeof(*queued) + blob_bytes(body).len;
    if (send_queue->ready)
        empty(send_queue);
}

void send_queue_assume_jail(struct send_queue *send_queue)
{
    send_queue->ready = true;
}

void send_queue_reset(struct send_queue *send_queue)
{
    sandbox_cancel(&send_queue->preparation);
    send_queue->ready = false;
    empty(send_queue);
}
