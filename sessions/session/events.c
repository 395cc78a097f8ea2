#include "sessions/session/events.h"

#include <stddef.h>

void session_observer_remove(struct session_observer *observer)
{
    if (observer->entry.le_prev)
        LIST_REMOVE(observer, entry);
    observer->entry.le_prev = NULL;
}

void session_observers_tell(const struct session_observers *list, const char *id,
                            enum session_event event)
{
    struct session_observer *next;

    for (struct session_observer *observer = LIST_FIRST(list); observer; observer = next) {
        next = LIST_NEXT(observer, entry);
        observer->on_event(id, event, observer->context);
    }
}
