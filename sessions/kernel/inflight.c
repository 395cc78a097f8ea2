#include "sessions/kernel/inflight.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    MAX_CELLS = 1024
};

struct inflight_cell {
    TAILQ_ENTRY(inflight_cell) entry;
    uint64_t key;
    uint64_t client;
    enum channel channel;
    struct blob *header;
};

static void forget(struct inflight *inflight, struct inflight_cell *cell)
{
    TAILQ_REMOVE(&inflight->cells, cell, entry);
    inflight->count--;
    blob_release(cell->header);
    free(cell);
}

void inflight_init(struct inflight *inflight)
{
    TAILQ_INIT(&inflight->cells);
    inflight->count = 0;
}

void inflight_add(struct inflight *inflight, const struct message *request, uint64_t client)
{
    if (message_is(request, "execute_request"))
        inflight_add_header(inflight, request->channel, request->parts[PART_HEADER], client);
}

void inflight_add_header(struct inflight *inflight, enum channel channel, struct bytes header,
                         uint64_t client)
{
    if (inflight->count == MAX_CELLS)
        forget(inflight, TAILQ_FIRST(&inflight->cells));

    struct inflight_cell *cell = alloc_zeroed(sizeof(*cell));
    cell->key = message_key(header);
    cell->client = client;
    cell->channel = channel;
    cell->header = blob_copy(header);
    TAILQ_INSERT_TAIL(&inflight->cells, cell, entry);
    inflight->count++;
}

void inflight_remove(struct inflight *inflight, struct bytes header)
{
    uint64_t key = message_key(header);
    struct inflight_cell *cell;

    TAILQ_FOREACH (cell, &inflight->cells, entry) {
        if (cell->key == key) {
            forget(inflight, cell);
            return;
        }
    }
}

void inflight_clear(struct inflight *inflight,
                    void (*fail)(enum channel channel, struct bytes header, uint64_t client,
                                 void *context),
                    void *context)
{
    /* `fail` may cause new cells to be sent, which are not to share this fate. */
    struct inflight doomed = {.count = inflight->count};
    struct inflight_cell *next;

    TAILQ_INIT(&doomed.cells);
    TAILQ_CONCAT(&doomed.cells, &inflight->cells, entry);
    inflight->count = 0;
    for (struct inflight_cell *cell = TAILQ_FIRST(&doomed.cells); cell; cell = next) {
        next = TAILQ_NEXT(cell, entry);
        if (fail)
            fail(cell->channel, blob_bytes(cell->header), cell->client, context);
        forget(&doomed, cell);
    }
}
