#include "sessions/session/state.h"

#include <assert.h>

#include "protocol/base/macros.h"
#include "sessions/session/private.h"

enum {
    NO_EVENT = -1
};

static const struct transition {
    enum session_state from;
    enum session_state to;
    int event;
} transitions[] = {
    {SESSION_SPARE, SESSION_RUNNING, SESSION_EVENT_STARTED},
    {SESSION_SPARE, SESSION_RECOVERING, NO_EVENT},
    {SESSION_SPARE, SESSION_ENDING, NO_EVENT},
    {SESSION_RECOVERING, SESSION_RUNNING, NO_EVENT},
    {SESSION_RECOVERING, SESSION_PAUSED, NO_EVENT},
    {SESSION_RECOVERING, SESSION_ENDING, SESSION_EVENT_ENDING},
    {SESSION_RUNNING, SESSION_PAUSED, SESSION_EVENT_PAUSED},
    {SESSION_RUNNING, SESSION_ENDING, SESSION_EVENT_ENDING},
    {SESSION_PAUSED, SESSION_RUNNING, SESSION_EVENT_AWAKE},
    {SESSION_PAUSED, SESSION_ENDING, SESSION_EVENT_ENDING},
    {SESSION_ENDING, SESSION_GONE, SESSION_EVENT_GONE},
};

static const struct transition *find_transition(enum session_state from, enum session_state to)
{
    for (size_t i = 0; i < ARRAY_LEN(transitions); i++) {
        if (transitions[i].from == from && transitions[i].to == to)
            return &transitions[i];
    }
    return NULL;
}

void session_enter(struct session *session, enum session_state state)
{
    const struct transition *transition = find_transition(session->state, state);

    assert(transition);
    session->state = state;
    if (transition->event != NO_EVENT && session_has_record(session))
        session_observers_tell(&session->manager->observers, session->record.id.text,
                               (enum session_event)transition->event);
}
