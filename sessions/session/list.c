/* The sessions that a manager has: listing them, finding one, and awaiting its end. */

#include "protocol/base/timer.h"
#include "sessions/session/private.h"

enum {
    TRIM_AFTER_MS = 2000
};

void manager_add_session(struct manager *manager, struct session *session)
{
    TAILQ_INSERT_TAIL(&manager->sessions, session, entry);
    id_index_add(&manager->by_id, &session->by_id, session->record.id.text, session);
}

void manager_remove_session(struct manager *manager, struct session *session)
{
    TAILQ_REMOVE(&manager->sessions, session, entry);
    id_index_remove(&manager->by_id, &session->by_id);
    if (TAILQ_EMPTY(&manager->sessions))
        timer_start(manager->trim, TRIM_AFTER_MS);
}

struct session *manager_find_session(const struct manager *manager, const char *id)
{
    return id_index_find(&manager->by_id, id);
}

size_t manager_session_count(const struct manager *manager)
{
    return manager->by_id.count;
}

struct session *manager_next_session(const struct manager *manager, const struct session *session)
{
    return session ? TAILQ_NEXT(session, entry) : TAILQ_FIRST(&manager->sessions);
}

static bool uses(const struct record *record, const char *name)
{
    const json_t *volumes = json_object_get(record->settings, VOLUMES_SETTING);

    for (size_t i = 0; i < json_array_size(volumes); i++) {
        if (strcmp(json_string_value(json_object_get(json_array_get(volumes, i), "name")), name) ==
            0)
            return true;
    }
    return record->workspace && strcmp(record->workspace, name) == 0;
}

size_t manager_count_users(const struct manager *manager, const char *owner, const char *name)
{
    size_t count = 0;

    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        const struct record *record = &session->record;

        count += strcmp(record->owner, owner) == 0 && uses(record, name);
    }
    return count;
}

static bool is_ending(const struct manager *manager, const char *id)
{
    const struct session *session = manager_find_session(manager, id);

    return session ? session->state == SESSION_ENDING || session->sleep
                   : teardown_is_under_way(manager->teardowns, id);
}

bool manager_is_stopping(const struct manager *manager, const char *id)
{
    return is_ending(manager, id) || (!manager_find_session(manager, id) &&
                                      cleaner_is_clearing(manager->sandboxes.cleaner, id));
}

bool manager_await_end(struct manager *manager, const char *id, struct end_wait *wait)
{
    if (!is_ending(manager, id))
        return false;
    teardown_await(manager->teardowns, id, wait);
    return true;
}
