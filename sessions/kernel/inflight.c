#include "sessions/kernel/inflight.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    MAX_CELLS = 1024
};

struct unanswered_cell {
    TAILQ_ENTRY(unanswered_cell) entry;
    uint64_t key;
    uint64_t client;
    enum channel channel;
    struct blob *header;
};

static void forget(struct unanswered *unanswered, struct unanswered_cell *cell)
{
    TAILQ_REMOVE(&unanswered->cells, cell, entry);
    unanswered->count--;
    blob_release(cell->header);
    free(cell);
}

void unanswered_init(struct unanswered *unanswered)
{
    TAILQ_INIT(&unanswered->cells);
    unanswered->count = 0;
}

void unanswered_add(struct unanswered *unanswered, const struct message *request, uint64_t client)
{
    if (message_is(request, "execute_request"))
        unanswered_add_header(unanswered, request->channel, request->parts[PART_HEADER], client);
}

void unanswered_add_header(struct unanswered *unanswered, enum channel channel, struct bytes header,
                           uint64_t client)
{
    if (unanswered->count == MAX_CELLS)
        forget(unanswered, TAILQ_FIRST(&unanswered->cells));

    struct unanswered_cell *cell = alloc_zeroed(sizeof(*cell));
    cell->key = message_key(header);
    cell->client = client;
    cell->channel = channel;
    cell->header = blob_copy(header);
    TAILQ_INSERT_TAIL(&unanswered->cells, cell, entry);
    unanswered->count++;
}

void unanswered_remove(struct unanswered *unanswered, struct bytes header)
{
    uint64_t key = message_key(header);
    struct unanswered_cell *cell;

    TAILQ_FOREACH (cell, &unanswered->cells, entry) {
        if (cell->key == key) {
            forget(unanswered, cell);
            return;
        }
    }
}

void unanswered_clear(struct unanswered *unanswered,
                      void (*fail)(enum channel channel, struct bytes header, uint64_t client,
                                   void *context),
                      void *context)
{
    /* `fail` may cause new cells to be sent, which are not to share this fate. */
    struct unanswered doomed = {.count = unanswered->count};
    struct unanswered_cell *next;

    TAILQ_INIT(&doomed.cells);
    TAILQ_CONCAT(&doomed.cells, &unanswered->cells, entry);
    unanswered->count = 0;
    for (struct unanswered_cell *cell = TAILQ_FIRST(&doomed.cells); cell; cell = next) {
        next = TAILQ_NEXT(cell, entry);
        if (fail)
            fail(cell->channel, blob_bytes(cell->header), cell->client, context);
        forget(&doomed, cell);
    }
}
