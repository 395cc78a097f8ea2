#include "kernel-shim/tunnel/order.h"

#include <stdlib.h>

#include "kernel-shim/init/packets.h"
#include "protocol/base/alloc.h"

/* Each waits for a substream, which bounds their number. */
struct ending {
    struct ending *next;
    int64_t process;
    struct buffer frame;
};

static void drop_ending(struct ending **place)
{
    struct ending *ending = *place;

    *place = ending->next;
    buffer_clear(&ending->frame);
    free(ending);
}

void order_clear(struct order *order)
{
    buffer_clear(&order->output);
    buffer_clear(&order->rest);
    while (order->endings)
        drop_ending(&order->endings);
}

void order_note_owner(struct substreams *substreams, struct bytes packet, const uint32_t *ids,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct substream *substream = substreams_find(substreams, ids[i]);

        if (substream && substream_is_output(substream)) {
            substream->process = packets_integer(packet, "id");
            substream->is_kernels =
                substream->kind == SUBSTREAM_OUTPUT && !packets_is_true(packet, "command");
        }
    }
}

/* For `process`, 0 stands for every kernel. */
static bool is_output_of(const struct substream *substream, int64_t process)
{
    return process == 0 ? substream->is_kernels : substream->process == process;
}

static void mark(struct substreams *substreams, int64_t process)
{
    struct substream *each;

    TAILQ_FOREACH (each, &substreams->all, entry) {
        if (is_output_of(each, process))
            substream_mark(each);
    }
}

/* A terminal does not say how much it holds, so only reading shows that it is empty. */
static bool has_passed(struct order *order, struct substreams *substreams, int64_t process)
{
    struct substream *each;
    bool have_all = true;

    TAILQ_FOREACH (each, &substreams->all, entry) {
        if (!is_output_of(each, process))
            continue;
        if (each->sent < each->mark)
            substream_read(each, &order->output);
        have_all &= substream_has_passed_mark(each);
    }
    return have_all;
}

struct buffer *order_place_event(struct order *order, struct substreams *substreams,
                                 struct bytes event)
{
    if (!json_raw_says(json_raw_member(event, "event"), "exited"))
        return &order->rest;

    struct ending *ending = alloc_zeroed(sizeof(*ending));
    *ending = (struct ending){.next = order->endings, .process = packets_integer(event, "id")};
    order->endings = ending;
    mark(substreams, ending->process);
    return &ending->frame;
}

void order_release(struct order *order, struct substreams *substreams)
{
    for (struct ending **place = &order->endings; *place;) {
        if (has_passed(order, substreams, (*place)->process)) {
            buffer_append(&order->rest, buffer_bytes(&(*place)->frame));
            drop_ending(place);
        } else {
            place = &(*place)->next;
        }
    }
    if (order->rest.len == 0)
        return;
    if (!order->is_rest_marked)
        mark(substreams, 0);
    order->is_rest_marked = !has_passed(order, substreams, 0);
    if (!order->is_rest_marked) {
        buffer_append(&order->output, buffer_bytes(&order->rest));
        buffer_drop(&order->rest, order->rest.len);
    }
}
