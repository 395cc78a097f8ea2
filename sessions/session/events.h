#pragma once

#include <sys/queue.h>

/* What befalls the sessions of a gateway, whichever front caused it. Spares have no events. */
enum session_event {
    SESSION_EVENT_STARTED, /* it was created, or a stopped one runs again; it has no kernels yet */
    SESSION_EVENT_PAUSED,
    SESSION_EVENT_AWAKE,   /* it is no longer paused */
    SESSION_EVENT_SAVING,  /* it is going to sleep */
    SESSION_EVENT_READY,   /* it has woken, or is not going to sleep after all */
    SESSION_EVENT_ENDING,  /* its kernels are about to be told to stop */
    SESSION_EVENT_GONE,    /* the manager no longer has it; its processes may still be dying */
    SESSION_EVENT_DELETED, /* nothing finds its record; if it was running, ENDING follows */
    SESSION_EVENT_ARRIVED, /* it has come from another node, and is stopped */
};

/* Lives in whatever follows the sessions. Set the first two members, and zero the rest. */
struct session_observer {
    /* It runs within the call that made the change. It may read, hold and let go of the session,
     * but must leave it to the loop to start, pause or end one, or to remove another observer. */
    void (*on_event)(const char *id, enum session_event event, void *context);
    void *context;
    LIST_ENTRY(session_observer) entry;
};

LIST_HEAD(session_observers, session_observer);

/* Accepts one that is on no list. */
void session_observer_remove(struct session_observer *observer);

void session_observers_tell(const struct session_observers *list, const char *id,
                            enum session_event event);
