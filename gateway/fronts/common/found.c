#include "gateway/fronts/common/found.h"

#include "protocol/base/alloc.h"

bool found_look_up(struct found *found, const struct manager *manager, const struct owner *caller,
                   const char *id, struct error *err)
{
    struct session *session = manager_find_session(manager, id);

    if (session && !session_is_ending(session)) {
        found->session = session;
        found->record = session_record(session);
    } else if (record_load(manager_store(manager), id, &found->stored, err)) {
        found->record = &found->stored;
        if (session)
            alloc_replace(&found->stored.stop_reason, session_record(session)->stop_reason);
    } else if (err->kind != ERROR_NOT_FOUND) {
        return false;
    }
    return (found->record && owner_may_see(caller, found->record->owner)) ||
           error_set(err, ERROR_NOT_FOUND, "there is no session %.64s", id);
}

const struct profile *found_profile(const struct found *found, const struct profiles *present)
{
    if (found->session)
        return session_profile(found->session);

    const char *name = record_setting(found->record, "profile");
    return name ? profiles_find(present, name, &(struct error){0}) : NULL;
}

struct session *found_running(const struct manager *manager, const char *id)
{
    struct session *session = manager_find_session(manager, id);

    return session && !session_is_ending(session) ? session : NULL;
}

void found_clear(struct found *found)
{
    record_clear(&found->stored);
}
