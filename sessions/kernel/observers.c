#include "sessions/kernel/observers.h"

#include "protocol/base/alloc.h"

/* A walk along the list. Walks nest, and removing an observer moves each one past it. */
struct round {
    struct observer *next;
    struct round *outer;
};

void observers_init(struct observers *list)
{
    TAILQ_INIT(&list->all);
    list->rounds = NULL;
}

void observers_add(struct observers *list, struct observer *observer)
{
    observer->list = list;
    TAILQ_INSERT_TAIL(&list->all, observer, entry);
}

void observer_remove(struct observer *observer)
{
    struct observers *list = TAKE(observer->list);

    if (!list)
        return;
    for (struct round *round = list->rounds; round; round = round->outer) {
        if (round->next == observer)
            round->next = TAILQ_NEXT(observer, entry);
    }
    TAILQ_REMOVE(&list->all, observer, entry);
}

void observers_clear(struct observers *list)
{
    while (!TAILQ_EMPTY(&list->all))
        observer_remove(TAILQ_FIRST(&list->all));
}

/* Tells of a message if there is one, and else of the change. */
static void tell(struct observers *list, struct message *message, uint64_t client,
                 enum kernel_change change)
{
    struct round round = {TAILQ_FIRST(&list->all), list->rounds};

    list->rounds = &round;
    for (struct observer *observer; (observer = round.next);) {
        round.next = TAILQ_NEXT(observer, entry);
        if (!message)
            observer->on_change(change, observer->context);
        else if (observer->on_message)
            observer->on_message(message, client, observer->context);
    }
    list->rounds = round.outer;
}

void observers_tell_message(struct observers *list, struct message *message, uint64_t client)
{
    tell(list, message, client, KERNEL_READY);
}

void observers_tell_change(struct observers *list, enum kernel_change change)
{
    tell(list, NULL, 0, change);
}
